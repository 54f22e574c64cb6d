load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "quantized",
    srcs = [
        "choosing.c",
        "levels.c",
        "products.c",
        "quantized.c",
        "unpack.c",
    ],
    hdrs = glob(["*.h"]),
    cuda_deps = ["//ops/cuda"],
    cuda_srcs = glob(["*.cu"]),
    simd_srcs = glob(["*_cpu.c"]),
    visibility = [
        "//engine:__subpackages__",
        "//ops:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//ops/conv",
        "//ops/core",
        "//ops/cpu",
        "//ops/gemm",
    ],
)
