load("//tools/build:defs.bzl", "pipit_py_test")

# generations_test.py and source_test.py start Bazel and pip, so only the script `run` has them.
[pipit_py_test(
    name = name,
    srcs = [name + ".py"],
    data = [
        "abi.txt",
        "//:everyday_dist",
        "//models:builtin.onnx",
        "//models:builtin_sample.png",
        "//tools/examples:check.h",
        "//tools/examples:classify.c",
        "//tools/examples:search.c",
        "//tools/python",
    ],
    tags = ["packaged"],
    deps = [
        "harness.py",
        "//tests/audio:whispers",
        "//tests/generate:folders",
        "//tests/image:detectors.py",
        "//tests/text:folders",
    ],
) for name in [
    "abi_test",
    "python_test",
    "tarball_test",
]]
