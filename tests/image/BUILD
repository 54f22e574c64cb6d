load("//tools/build:defs.bzl", "pipit_py_test", "pipit_test")

exports_files(["detectors.py"])

[
    pipit_py_test(
        name = test.removesuffix(".py"),
        srcs = [test],
        data = [
            "detectors.py",
            "oracle.py",
        ],
        env_inherit = ["PIPIT_TEST_DATA"],
        deps = ["//tests/cli:harness"],
    )
    for test in glob(["*_test.py"])
]

[
    pipit_test(
        name = test.removesuffix(".c"),
        srcs = [
            "frames.h",
            test,
        ],
        gpu = True,
        visibility = ["//:__pkg__"],
        deps = [
            "//:libpipit_image",
            "//ops/core",
            "//tests/support",
        ],
    )
    for test in glob(["*_test.c"])
]
