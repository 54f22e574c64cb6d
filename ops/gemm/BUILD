load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "gemm",
    srcs = [
        "hopper_tiling.c",
        "matmul.c",
        "norm_matmul.c",
        "portable_tiling.c",
        "product.c",
    ],
    hdrs = glob(["*.h"]),
    cuda_deps = ["//ops/cuda"],
    cuda_hdrs = glob(["*.cuh"]),
    cuda_srcs = [
        "epilogue.cu",
        "hopper.c",
        "hopper_large.cu",
        "hopper_small.cu",
        "matmul_cublas.c",
        "matmul_cuda.cu",
        "matmul_floats.cu",
        "matmul_hopper.c",
        "matmul_mma.cu",
        "norm_matmul_mma.cu",
    ],
    simd_srcs = [
        "gemm_cpu.c",
        "gemm_cpu_tiles.c",
        "matmul_cpu.c",
        "matmul_narrow_cpu.c",
    ],
    visibility = [
        "//engine:__subpackages__",
        "//ops:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//ops/core",
        "//ops/cpu",
    ],
)
