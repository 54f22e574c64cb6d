load("//tools/build:defs.bzl", "pipit_py_test")

pipit_py_test(
    name = "race_test",
    srcs = ["race_test.py"],
    deps = [
        "//tests/cli:harness",
        "//tools/bench:races",
    ],
)
