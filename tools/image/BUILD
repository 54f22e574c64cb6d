load("//tools/build:defs.bzl", "pipit_embed", "pipit_library")

pipit_library(
    name = "stb",
    srcs = ["stb.c"],
    # Not our code: it shifts signed numbers, which UBSan would end the program for.
    copts = [
        "-w",
        "-fno-sanitize=undefined",
    ],
    deps = ["@system//:stb"],
)

pipit_embed(
    name = "processors",
    src = "processors.json",
    symbol = "processors_json",
)

# For applications, which write #include <pipit_image.h>.
cc_library(
    name = "header",
    hdrs = ["pipit_image.h"],
    strip_include_prefix = ".",
    deps = ["//:libpipit"],
)

# It is a library of its own, so of the engine it may use only pipit.h and device.h.
pipit_library(
    name = "image",
    srcs = glob(
        ["*.c"],
        exclude = ["stb.c"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["pipit_image.h"],
    ),
    # A fused multiply-add would round sizes differently from Python.
    copts = ["-ffp-contract=off"],
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":header",
        ":processors",
        ":stb",
        "//engine:api",
        "//engine/runtime:device",
        "//models",
        "//ops/core",
        "//tools/image/resample",
        "@system//:exif",
        "@system//:jansson",
        "@system//:stb",
    ],
)

cc_library(
    name = "public",
    visibility = ["//:__pkg__"],
    deps = ["//tools/image/detect"],
)

exports_files(["pipit_image.h"])
