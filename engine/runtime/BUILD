load("//tools/build:defs.bzl", "pipit_library")
load("//tools/build:generations.bzl", "generation_list")

package(default_visibility = [
    "//engine:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

generation_list(name = "inspect_compiled_for")

pipit_library(
    name = "device",
    srcs = [
        "device.c",
        "pool.c",
        "tensor.c",
    ],
    hdrs = [
        "device.h",
        "pool.h",
        "tensor.h",
    ],
    cuda_srcs = [
        "device_code.cu",
        "device_cuda.c",
        ":inspect_compiled_for",
    ],
    deps = [
        "//engine:api",
        "//ops/core",
        "//ops/cuda",
    ],
)

pipit_library(
    name = "runtime",
    srcs = [
        "binding.c",
        "control.c",
        "executor.c",
        "program.c",
        "queue.c",
        "runner.c",
        "runner_setup.c",
        "state.c",
        "values.c",
        "weights.c",
    ],
    hdrs = [
        "binding.h",
        "control.h",
        "executor.h",
        "program.h",
        "queue.h",
        "runner.h",
        "state.h",
        "values.h",
        "weights.h",
    ],
    deps = [
        ":device",
        "//engine/plan",
        "//engine/trace",
        "//ops",
        "//ops/cuda",
        "//ops/decoding",
    ],
)
