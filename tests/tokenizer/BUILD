load("//tools/build:defs.bzl", "pipit_binary", "pipit_py_test", "pipit_test")

pipit_binary(
    name = "driver",
    testonly = True,
    srcs = ["driver.c"],
    deps = [
        "//tools/text/tokenizer",
        "@system//:jansson",
    ],
)

pipit_test(
    name = "calls_test",
    size = "small",
    srcs = ["calls_test.c"],
    deps = [
        "//tests/support",
        "//tools/text/tokenizer",
    ],
)

# One run, so that each small tokenizer is trained once.
pipit_py_test(
    name = "oracle_test",
    srcs = glob(["*_test.py"]),
    data = [
        ":driver",
        "//tools/bench:races",
        "//tools/bench:tokenize_lines",
    ],
    deps = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ),
)
