load("//tools/build:defs.bzl", "pipit_library")

exports_files([
    "LICENSE.fashion-mnist",
    "builtin.onnx",
    "builtin_labels.txt",
    "builtin_sample.png",
])

# It is part of a library of its own, so of the engine it may use only pipit.h.
pipit_library(
    name = "models",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//engine",
        "@system//:jansson",
    ],
)
