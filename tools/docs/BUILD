load("//tools/build:defs.bzl", "pipit_binary")

pipit_binary(
    name = "operators",
    srcs = ["operators.c"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//engine/trace",
        "//ops",
        "//ops/core",
    ],
)
