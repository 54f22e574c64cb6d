load("@pipit_rules//:defs.bzl", "cc_library")
load("//tools/build:bundle.bzl", "gpu_bundle")
load("//tools/build:defs.bzl", "pipit_binary")
load("//tools/dist:dist.bzl", "dist", "release")

package(default_visibility = ["//visibility:public"])

exports_files([".ci/count_tests.py"])

pipit_binary(
    name = "pipit",
    deps = ["//tools/cli"],
)

pipit_binary(
    name = "demo",
    args = [
        "run",
        "builtin",
    ],
    deps = ["//tools/cli"],
)

alias(
    name = "libpipit",
    actual = "//engine:public",
)

alias(
    name = "libpipit_image",
    actual = "//tools/image:public",
)

cc_library(
    name = "libpipit_tasks",
    deps = [
        "//tools/audio",
        "//tools/text",
    ],
)

# It compiles the kernels for every generation, so //... leaves it out.
release(
    name = "dist",
    dist = ":everyday_dist",
    tags = [
        "manual",
        "packaged",
    ],
)

dist(
    name = "everyday_dist",
    data = [
        "LICENSE",
        "NOTICES.md",
        "//engine:pipit.h",
        "//models:LICENSE.fashion-mnist",
        "//ops/core:pipit_types.h",
        "//tools/image:pipit_image.h",
        "//tools/text:pipit_tasks.h",
        "@system//:licences",
    ],
    engine = ":libpipit",
    image = ":libpipit_image",
    program = ":pipit",
    tags = ["packaged"],
    tasks = ":libpipit_tasks",
)

gpu_bundle(
    name = "gpu_bundle",
    testonly = True,
    data = [":pipit"],
    sharded_tests = {
        "//tests/ops:kernel_test": "12",
        "//tests/onnx:generated_test": "5",
        "//tests/onnx:node_test": "2",
    },
    tags = ["manual"],
    tests = [
        "//tests/audio:transcriber_test",
        "//tests/compare:compare_test",
        "//tests/embed:control_test",
        "//tests/embed:custom_test",
        "//tests/embed:failure_test",
        "//tests/embed:guest_test",
        "//tests/embed:host_test",
        "//tests/embed:soak_test",
        "//tests/embed:stream_test",
        "//tests/engine:borrow_test",
        "//tests/engine:plan_test",
        "//tests/engine:random_test",
        "//tests/engine:rewrite_test",
        "//tests/engine:runner_test",
        "//tests/engine:state_test",
        "//tests/generate:generator_test",
        "//tests/image:detector_test",
        "//tests/image:preparer_test",
        "//tests/onnx:reported_test",
        "//tests/ops:hopper_test",
        "//tests/ops:portable_test",
        "//tests/runtime:device_test",
        "//tests/runtime:pool_test",
        "//tests/runtime:streaming_test",
        "//tests/runtime:tensor_test",
        "//tests/text:tasks_test",
    ],
    timed_tests = ["//tests/tune:measure_test"],
)

# Each test holds a copy of the kernels. Unlike gzip, xz can look far enough back to store them once.
genrule(
    name = "small_gpu_bundle",
    testonly = True,
    srcs = [":gpu_bundle"],
    outs = ["gpu_bundle.tar.xz"],
    cmd = "gzip -dc $< | xz --lzma2=preset=1,dict=64MiB >$@",
    tags = ["manual"],
)
