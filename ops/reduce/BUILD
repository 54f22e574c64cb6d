load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "reduce",
    srcs = [
        "rank.c",
        "rank_cpu.c",
        "reduce.c",
    ],
    hdrs = glob(["*.h"]),
    cuda_deps = ["//ops/cuda"],
    cuda_srcs = [
        "rank_cuda.cu",
        "reduce_cuda.cu",
    ],
    simd_srcs = ["reduce_cpu.c"],
    visibility = [
        "//engine:__subpackages__",
        "//ops:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//ops/core",
        "//ops/cpu",
    ],
)
