load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "attention",
    srcs = ["attention.c"],
    hdrs = ["attention.h"],
    cuda_deps = ["//ops/cuda"],
    cuda_hdrs = [
        "attention_hopper.h",
        "softmax.cuh",
        "warp_tiles.cuh",
    ],
    cuda_srcs = [
        "attention_hopper.c",
        "attention_mma.cu",
        "attention_wgmma.cu",
    ],
    simd_srcs = ["attention_cpu.c"],
    visibility = [
        "//engine:__subpackages__",
        "//ops:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//ops/core",
        "//ops/cpu",
        "//ops/gemm",
    ],
)
