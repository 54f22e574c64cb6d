load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "shim",
    srcs = ["shim.c"],
    visibility = ["//:__pkg__"],
    deps = [
        "//engine:api",
        "//ops/core",
    ],
)

filegroup(
    name = "templates",
    srcs = glob(["*.in"]),
    visibility = ["//:__pkg__"],
)

exports_files(["pack.sh"])
