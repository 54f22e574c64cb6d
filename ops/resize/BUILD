load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "resize",
    srcs = [
        "resize.c",
        "roi_align.c",
    ],
    hdrs = glob(["*.h"]),
    cuda_deps = ["//ops/cuda"],
    cuda_srcs = ["resize_cuda.cu"],
    simd_srcs = [
        "resize_cpu.c",
        "sample_cpu.c",
    ],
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
