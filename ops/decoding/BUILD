load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "decoding",
    srcs = [
        "cached_attention.c",
        "decoding.c",
        "next_token.c",
    ],
    hdrs = glob(["*.h"]),
    cuda_deps = [
        "//ops/attention",
        "//ops/cuda",
    ],
    cuda_hdrs = glob(["*.cuh"]),
    cuda_srcs = glob(["*.cu"]),
    simd_srcs = ["cached_attention_cpu.c"],
    visibility = [
        "//engine:__subpackages__",
        "//ops:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//ops/core",
        "//ops/cpu",
        "//ops/gemm",
        "//ops/random",
    ],
)
