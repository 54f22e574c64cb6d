load("//tools/build:defs.bzl", "pipit_binary")

# These need clang: tests/fuzz/run builds them, with --config=fuzz.
[pipit_binary(
    name = parser + "_fuzzer",
    testonly = True,
    srcs = [parser + "_fuzzer.c"] + (["protobuf_mutator.c"] if parser == "model" else []),
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [
        "//engine",
        "//models",
        "//tools/cli:commands",
        "//tools/text",
    ],
) for parser in [
    "config",
    "labels",
    "model",
    "npy",
    "options",
    "safetensors",
    "template",
    "texts",
]]

pipit_binary(
    name = "tokenizer_fuzzer",
    testonly = True,
    srcs = ["tokenizer_fuzzer.c"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [
        "//tools/text/tokenizer",
        "@system//:utf8proc",
    ],
)
