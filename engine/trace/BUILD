load("//tools/build:defs.bzl", "pipit_library")

package(default_visibility = [
    "//engine:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

pipit_library(
    name = "trace",
    srcs = ["bfloat16.h"] + glob([
        "*.c",
        "lower/*.c",
        "lower/*.h",
    ]),
    hdrs = [
        "custom.h",
        "lower.h",
        "lower/quantize.h",
        "many_axes.h",
        "trace.h",
    ],
    deps = [
        "//engine:api",
        "//engine/graph:region",
        "//ops",
        "//ops/core",
        "//ops/decoding",
        "//ops/movement",
        "//ops/norm",
        "//ops/quantized",
        "//ops/random",
        "//ops/recurrent",
    ],
)

pipit_library(
    name = "rewrite",
    srcs = [
        "rewrite/packing.h",
        "rewrite/ranges.h",
    ] + glob(["rewrite/*.c"]),
    hdrs = ["rewrite/passes.h"],
    copts = ["-ftree-vectorize"],
    deps = [
        ":trace",
        "//engine/graph",
        "//ops",
        "//ops/attention",
        "//ops/conv",
        "//ops/core",
        "//ops/elementwise",
        "//ops/gemm",
        "//ops/linear",
        "//ops/movement",
        "//ops/norm",
        "//ops/pool",
        "//ops/quantized",
        "//ops/reduce",
    ],
)
