load("//tools/build:defs.bzl", "pipit_library")

package(default_visibility = [
    "//engine:__subpackages__",
    "//ops:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

pipit_library(
    name = "cuda",
    srcs = ["vendor.c"],
    hdrs = [
        "graph.h",
        "vendor.h",
    ],
    cuda_hdrs = [
        "cublas.h",
        "cudnn.h",
        "cudnn_plan.h",
        "any_vector.cuh",
        "epilogue.cuh",
        "epilogue_io.cuh",
        "error.h",
        "hopper.cuh",
        "launch.cuh",
        "launch.h",
        "mma.cuh",
        "overlap.cuh",
        "ptx.cuh",
        "team.cuh",
        "tensor_map.h",
        "tickets.cuh",
        "vector.cuh",
        "vector_walk.cuh",
    ],
    cuda_srcs = [
        "cublas.c",
        "cudnn.c",
        "cudnn_plan.c",
        "launch.c",
        "tensor_map.c",
    ],
    linkopts = ["-ldl"],
    deps = ["//ops/core"],
)
