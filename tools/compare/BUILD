load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "compare",
    srcs = [
        "answers.c",
        "families.c",
        "kernels.c",
        "problems.c",
        "work.c",
    ],
    hdrs = [
        "answers.h",
        "kernels.h",
        "problems.h",
        "trial.h",
        "work.h",
    ],
    cuda_srcs = [
        "attention_cudnn.c",
        "matmul_cublas_int8.c",
        "memory.c",
        "rig.c",
        "rig.h",
        "rig_kernels.cu",
        "trial.c",
    ],
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//engine",
        "//engine/runtime:device",
        "//ops",
        "//ops/cuda",
    ],
)
