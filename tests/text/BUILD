load("//tools/build:defs.bzl", "pipit_py_test", "pipit_test")

filegroup(
    name = "folders",
    srcs = [
        "folders.py",
        "//tests/cli:harness",
        "//tests/models:seeded",
    ],
    visibility = ["//tests:__subpackages__"],
)

# One target, since starting Python takes as long as the tests do.
pipit_py_test(
    name = "commands_test",
    srcs = glob(["*_test.py"]),
    data = ["//tools/examples:search"],
    deps = [
        ":folders",
        "//tests/cli:harness",
    ],
)

MODEL_FILES = [
    "classifier/config.json",
    "classifier/model.safetensors",
    "classifier/tokenizer.json",
    "embedder/1_Pooling/config.json",
    "embedder/config.json",
    "embedder/model.safetensors",
    "embedder/modules.json",
    "embedder/tokenizer.json",
]

genrule(
    name = "model_files",
    srcs = [":folders"],
    outs = MODEL_FILES,
    cmd = "$(location @venv//:python) -B -m tests.text.folders $(RULEDIR)",
    tools = ["@venv//:python"],
)

pipit_test(
    name = "tasks_test",
    srcs = ["tasks_test.c"],
    data = MODEL_FILES,
    gpu = True,
    visibility = ["//:__pkg__"],
    deps = [
        "//tests/support",
        "//tools/text",
    ],
)
