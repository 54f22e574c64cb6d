load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "recurrent",
    srcs = ["recurrent.c"],
    hdrs = ["recurrent.h"],
    cuda_deps = ["//ops/cuda"],
    cuda_srcs = [
        "recurrent_cuda.cu",
        "recurrent_matmul.c",
    ],
    simd_srcs = ["recurrent_cpu.c"],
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
