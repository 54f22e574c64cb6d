load("//tools/build:defs.bzl", "pipit_binary", "pipit_library")

package(default_visibility = ["//tests:__subpackages__"])

pipit_library(
    name = "fit",
    srcs = [
        "fit.c",
        "report.c",
        "timings.c",
        "timings_file.c",
    ],
    hdrs = [
        "fit.h",
        "report.h",
        "timings.h",
        "timings_file.h",
    ],
    deps = [
        "//ops/core",
        "//ops/gemm",
    ],
)

pipit_library(
    name = "measure",
    srcs = ["measure.c"],
    hdrs = ["measure.h"],
    cuda_deps = ["//ops/cuda"],
    cuda_srcs = [
        "choice.c",
        "choice.h",
    ],
    linkopts = [
        "-Wl,--wrap=hopper_tiling_choose",
        "-Wl,--wrap=portable_tiling_choose",
    ],
    deps = [
        ":fit",
        "//engine/runtime:device",
        "//tools/compare",
    ],
)

pipit_binary(
    name = "costs",
    srcs = ["costs.c"],
    deps = [
        ":fit",
        ":measure",
    ],
)
