load("//tools/build:defs.bzl", "pipit_embed", "pipit_library")

BUILTIN = {
    "builtin_labels": "//models:builtin_labels.txt",
    "builtin_model": "//models:builtin.onnx",
    "builtin_sample": "//models:builtin_sample.png",
}

[
    pipit_embed(
        name = symbol,
        src = file,
        symbol = symbol,
    )
    for symbol, file in BUILTIN.items()
]

# All but main(), for fuzzers of the parsers.
pipit_library(
    name = "commands",
    srcs = glob(
        ["*.c"],
        exclude = ["main.c"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//tests:__subpackages__"],
    deps = BUILTIN.keys() + [
        "//:libpipit_tasks",
        "//engine",
        "//models",
        "//ops/core",
        "//tools/audio",
        "//tools/compare",
        "//tools/image",
        "//tools/image/detect",
        "@system//:jansson",
    ],
)

pipit_library(
    name = "cli",
    srcs = ["main.c"],
    visibility = [
        "//:__pkg__",
        "//tools/examples:__pkg__",
    ],
    deps = [":commands"],
)
