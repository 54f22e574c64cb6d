load("//tools/build:defs.bzl", "pipit_binary")

pipit_binary(
    name = "new_shapes",
    srcs = ["new_shapes.c"],
    deps = [
        "//engine",
        "//ops/core",
    ],
)

filegroup(
    name = "races",
    srcs = glob(["*.py"]),
    visibility = ["//tests/bench:__pkg__"],
)
