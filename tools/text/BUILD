load("@pipit_rules//:defs.bzl", "cc_library")
load("//tools/build:defs.bzl", "pipit_library")

# For applications, which write #include <pipit_tasks.h>.
cc_library(
    name = "header",
    hdrs = ["pipit_tasks.h"],
    strip_include_prefix = ".",
    deps = ["//:libpipit"],
)

# It is a library of its own, so of the engine it may use only pipit.h.
pipit_library(
    name = "text",
    srcs = glob(["*.c"]),
    hdrs = glob(
        ["*.h"],
        exclude = ["pipit_tasks.h"],
    ),
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
        "//tools/audio:__pkg__",
    ],
    deps = [
        ":header",
        "//engine:api",
        "//models",
        "//ops/core",
        "//tools/text/jinja",
        "//tools/text/tokenizer",
        "@system//:jansson",
        "@system//:utf8proc",
    ],
)

exports_files(["pipit_tasks.h"])
