load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "ops",
    srcs = [
        "evaluate.c",
        "table.c",
    ],
    hdrs = [
        "evaluate.h",
        "table.h",
    ],
    visibility = [
        "//engine:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//ops/attention",
        "//ops/conv",
        "//ops/core",
        "//ops/decoding",
        "//ops/elementwise",
        "//ops/gemm",
        "//ops/linear",
        "//ops/movement",
        "//ops/norm",
        "//ops/pool",
        "//ops/quantized",
        "//ops/random",
        "//ops/recurrent",
        "//ops/reduce",
        "//ops/resize",
        "//ops/select",
    ],
)
