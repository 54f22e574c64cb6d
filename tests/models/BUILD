load("//tools/build:defs.bzl", "pipit_py_test")

filegroup(
    name = "seeded",
    srcs = [
        "answers.npz",
        "seeded.py",
    ],
    visibility = ["//tests:__subpackages__"],
)

# One target, since starting Python takes as long as the tests do.
pipit_py_test(
    name = "models_test",
    srcs = glob(["*_test.py"]),
    deps = [
        "detr_answer.npz",
        "seeded_detr.py",
        ":seeded",
        "//tests/cli:harness",
        "//tests/text:folders",
    ],
)
