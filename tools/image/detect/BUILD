load("//tools/build:defs.bzl", "pipit_library")

pipit_library(
    name = "detect",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    cuda_deps = ["//ops/cuda"],
    cuda_srcs = ["anchors_cuda.cu"],
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//engine:api",
        "//engine/runtime:device",
        "//models",
        "//ops/core",
        "//tools/image",
        "@system//:jansson",
    ],
)
