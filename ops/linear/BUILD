load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "linear",
    srcs = ["linear.c"],
    hdrs = ["linear.h"],
    cuda_deps = ["//ops/cuda"],
    cuda_hdrs = ["slabs.cuh"],
    cuda_srcs = glob(["*.cu"]),
    visibility = [
        "//engine:__subpackages__",
        "//ops:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//ops/core",
        "//ops/gemm",
    ],
)
