load("//tools/build:defs.bzl", "pipit_binary")

package(default_visibility = ["//tests:__subpackages__"])

exports_files(glob([
    "*.c",
    "*.h",
]))

[pipit_binary(
    name = name,
    srcs = [
        "check.h",
        name + ".c",
    ],
    deps = ["//:libpipit_image"],
) for name in [
    "classify",
    "faces",
    "multiply",
    "serve",
]]

[pipit_binary(
    name = name,
    srcs = [
        "check.h",
        name + ".c",
    ],
    deps = ["//:libpipit_tasks"],
) for name in [
    "chat",
    "search",
    "voice",
]]

pipit_binary(
    name = "frames",
    srcs = [
        "check.h",
        "frames.c",
    ],
    cuda_deps = ["@cuda//:runtime"],
    tags = ["manual"],  # it needs the CUDA Toolkit
    deps = ["//:libpipit_image"],
)

# The pipit program, with one more kernel for `pipit compare`.
[
    pipit_binary(
        name = source.removesuffix(".cu"),
        cuda_srcs = [source],
        visibility = ["//visibility:public"],
        deps = [
            "//ops",
            "//ops/cuda",
            "//tools/cli",
            "//tools/compare",
        ],
    )
    for source in glob(["*.cu"])
]
