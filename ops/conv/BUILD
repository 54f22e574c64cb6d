load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "conv",
    srcs = [
        "conv.c",
        "expanding.c",
    ],
    hdrs = [
        "conv.h",
        "expanding.h",
    ],
    cuda_deps = ["//ops/cuda"],
    cuda_hdrs = glob(["*.cuh"]),
    cuda_srcs = [
        "conv_cudnn.c",
        "conv_depthwise.cu",
        "conv_floats.cu",
        "conv_gather.cu",
        "conv_hopper.c",
        "conv_mma.cu",
        "conv_narrow.cu",
        "conv_pointwise.cu",
        "conv_portable.cu",
        "conv_stem.cu",
        "expanding_mma.cu",
    ],
    simd_srcs = ["conv_cpu.c"],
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
    ],
)
