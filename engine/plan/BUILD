load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "plan",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//engine:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//engine/graph",
        "//engine/trace",
        "//engine/trace:rewrite",
        "//ops",
        "//ops/core",
        "//ops/cuda",
        "//ops/decoding",
        "//ops/movement",
    ],
)
