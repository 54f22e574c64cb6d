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
    name = "graph",
    srcs = [
        "attributes.c",
        "builder.c",
        "builder_api.c",
        "decoder.c",
        "link.c",
        "model.c",
        "names.c",
        "scan.c",
        "sequences.c",
        "upgrade.c",
    ],
    hdrs = [
        "builder.h",
        "graph.h",
        "summary.h",
    ],
    deps = [
        ":region",
        "//engine:api",
        "//engine/trace",
        "//ops/core",
    ],
)
