load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "jinja",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = ["jinja.h"],
    ),
    hdrs = ["jinja.h"],
    visibility = [
        "//tests:__subpackages__",
        "//tools/text:__pkg__",
    ],
    deps = [
        "//ops/core",
        "@system//:jansson",
        "@system//:utf8proc",
    ],
)
