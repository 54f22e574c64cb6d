load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "norm",
    srcs = [
        "group_norm.c",
        "norm.c",
    ],
    hdrs = glob(["*.h"]),
    cuda_deps = ["//ops/cuda"],
    cuda_srcs = [
        "group_norm_cuda.cu",
        "norm_cuda.cu",
        "softmax_cudnn.c",
    ],
    simd_srcs = ["norm_cpu.c"],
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
