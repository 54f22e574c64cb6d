load("//tools/build:defs.bzl", "pipit_binary", "pipit_py_test")

filegroup(
    name = "seeded",
    srcs = [
        "answers.npz",
        "decoder_answers.npz",
        "seeded.py",
        "seeded_decoders.py",
    ],
    visibility = ["//tests:__subpackages__"],
)

pipit_binary(
    name = "driver",
    testonly = True,
    srcs = ["driver.c"],
    deps = ["//models"],
)

# One target, since starting Python takes as long as the tests do.
pipit_py_test(
    name = "models_test",
    srcs = glob(["*_test.py"]),
    data = [
        ":driver",
        "//models:builtin.onnx",
    ],
    deps = [
        "detr_answer.npz",
        "driving.py",
        "seeded_detr.py",
        ":seeded",
        "//tests/cli:harness",
        "//tests/generate:folders",
        "//tests/text:folders",
    ],
)
