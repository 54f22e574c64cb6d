load("//tools/build:defs.bzl", "pipit_py_test")

[
    pipit_py_test(
        name = test.removesuffix(".py"),
        srcs = [test],
        data = ["oracle.py"],
        env_inherit = ["PIPIT_TEST_DATA"],
        deps = ["//tests/cli:harness"],
    )
    for test in glob(["*_test.py"])
]
