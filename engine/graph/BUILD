load("//tools/build:defs.bzl", "pipit_library")

package(default_visibility = [
    "//engine:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

pipit_library(
    name = "region",
    srcs = ["region.c"],
    hdrs = ["region.h"],
)

pipit_library(
    name = "trace",
    srcs = [
        "custom.c",
        "lower.c",
    ] + glob([
        "lower/*.c",
        "lower/*.h",
        "trace*.c",
    ]),
    hdrs = [
        "custom.h",
        "lower.h",
        "trace.h",
    ],
    deps = [
        ":region",
        "//engine:api",
        "//ops",
        "//ops/core",
        "//ops/movement",
        "//ops/norm",
    ],
)

pipit_library(
    name = "graph",
    srcs = [
        "attributes.c",
        "builder.c",
        "builder_api.c",
        "link.c",
        "model.c",
        "names.c",
        "upgrade.c",
    ],
    hdrs = [
        "builder.h",
        "graph.h",
        "summary.h",
    ],
    deps = [
        ":region",
        ":trace",
        "//engine:api",
        "//ops/core",
        "//ops/resize",
    ],
)

pipit_library(
    name = "rewrite",
    srcs = glob([
        "rewrite/*.c",
        "rewrite/*.h",
    ]),
    hdrs = ["rewrite.h"],
    copts = ["-ftree-vectorize"],
    deps = [
        ":graph",
        ":trace",
        "//ops/attention",
        "//ops/conv",
        "//ops/core",
        "//ops/elementwise",
        "//ops/movement",
        "//ops/norm",
        "//ops/reduce",
    ],
)
