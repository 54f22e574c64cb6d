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
        "//tools/cli:commands",
    ],
) for parser in [
    "labels",
    "model",
    "npy",
    "options",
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
