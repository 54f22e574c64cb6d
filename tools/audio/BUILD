load("//tools/build:defs.bzl", "pipit_library")

# It is part of libpipit_tasks, so of the engine it may use only pipit.h.
pipit_library(
    name = "audio",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    copts = ["-ftree-vectorize"],
    linkopts = ["-ldl"],
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
        "//tools/cli:__pkg__",
    ],
    deps = [
        "//engine:api",
        "//models",
        "//ops/core",
        "//tools/text",
        "//tools/text/tokenizer",
        "@system//:jansson",
        "@system//:utf8proc",
    ],
)
