load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "cpu",
    hdrs = glob(["*.h"]),
    simd_srcs = ["copy.c"],
    visibility = [
        "//ops:__subpackages__",
        "//tests:__subpackages__",
        "//tools/image:__subpackages__",
    ],
    deps = ["//ops/core"],
)
