load("//tools/build:defs.bzl", "pipit_binary")

pipit_binary(
    name = "frame_times",
    srcs = ["frame_times.c"],
    deps = [
        "//:libpipit_image",
        "//engine",
    ],
)

pipit_binary(
    name = "measure_decoder",
    srcs = ["measure_decoder.c"],
    deps = [
        "//engine:api",
        "//models",
    ],
)

pipit_binary(
    name = "new_shapes",
    srcs = ["new_shapes.c"],
    deps = [
        "//engine",
        "//ops/core",
    ],
)

pipit_binary(
    name = "tokenize_lines",
    srcs = ["tokenize_lines.c"],
    visibility = ["//tests/tokenizer:__pkg__"],
    deps = [
        "//engine:api",
        "//ops/core",
        "//tools/text/tokenizer",
    ],
)

filegroup(
    name = "races",
    srcs = glob(["*.py"]),
    visibility = [
        "//tests/bench:__pkg__",
        "//tests/tokenizer:__pkg__",
    ],
)

pipit_binary(
    name = "transcribe_samples",
    srcs = ["transcribe_samples.c"],
    deps = [
        "//:libpipit_tasks",
        "//engine:api",
        "//models",
        "//ops/core",
    ],
)
