load("@pipit_rules//:defs.bzl", "cc_library")
load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "api",
    srcs = ["api.c"],
    hdrs = [
        "api.h",
        "pipit.h",
        "timing.h",
    ],
    visibility = [
        "//engine:__subpackages__",
        "//tools/audio:__pkg__",
        "//tools/bench:__pkg__",
        "//tools/dist:__pkg__",
        "//tools/image:__subpackages__",
        "//tools/text:__subpackages__",
    ],
    deps = ["//ops/core"],
)

# For applications, which write #include <pipit.h>.
cc_library(
    name = "public",
    hdrs = ["pipit.h"],
    strip_include_prefix = ".",
    visibility = ["//:__pkg__"],
    deps = [":engine"],
)

exports_files(["pipit.h"])

pipit_library(
    name = "engine",
    srcs = [
        "inspect.c",
        "profile.c",
    ],
    hdrs = [
        "inspect.h",
        "pipit.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//engine/graph",
        "//engine/onnx",
        "//engine/runtime",
        "//engine/trace",
    ],
)
