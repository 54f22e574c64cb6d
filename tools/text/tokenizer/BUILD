load("//tools/build:defs.bzl", "pipit_library")

HEADERS = [
    "span.h",
    "tokenizer.h",
    "unicode.h",
]

pipit_library(
    name = "tokenizer",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = HEADERS,
    ),
    hdrs = HEADERS,
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//engine:api",
        "//ops/core",
        "@system//:jansson",
        "@system//:pcre2",
        "@system//:utf8proc",
    ],
)
