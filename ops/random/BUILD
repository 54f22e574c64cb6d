load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "random",
    srcs = ["random.c"],
    hdrs = ["random.h"],
    cuda_deps = ["//ops/cuda"],
    cuda_srcs = ["random_cuda.cu"],
    visibility = [
        "//engine:__subpackages__",
        "//ops:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//ops/core"],
)
