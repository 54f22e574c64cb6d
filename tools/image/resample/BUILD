load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "resample",
    srcs = [
        "resample.c",
        "taps.c",
    ],
    hdrs = glob(["*.h"]),
    # A fused multiply-add would round the filters' weights differently from Pillow.
    copts = ["-ffp-contract=off"],
    cuda_deps = ["//ops/cuda"],
    cuda_srcs = ["resample_cuda.cu"],
    simd_srcs = ["resample_cpu.c"],
    visibility = ["//tools/image:__pkg__"],
    deps = [
        "//ops/core",
        "//ops/cpu",
    ],
)
