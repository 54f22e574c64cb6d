load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "select",
    srcs = ["select.c"],
    hdrs = ["select.h"],
    cuda_deps = ["//ops/cuda"],
    cuda_srcs = ["select_cuda.cu"],
    visibility = [
        "//engine:__subpackages__",
        "//ops:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//ops/core"],
)
