load("//tools/build:defs.bzl", "pipit_binary", "pipit_py_test", "pipit_test")

filegroup(
    name = "folders",
    srcs = [
        "folders.py",
        "//tests/text:folders",
    ],
    visibility = ["//tests:__subpackages__"],
)

pipit_binary(
    name = "driver",
    testonly = True,
    srcs = ["driver.c"],
    deps = ["//tools/text"],
)

# One target, since starting Python takes as long as the tests do.
pipit_py_test(
    name = "generate_test",
    srcs = glob(["*_test.py"]),
    data = [
        ":driver",
        "//tools/examples:chat",
    ],
    deps = [
        "harness.py",
        "templates.py",
        ":folders",
        "//tests/cli:harness",
    ],
)

MODEL_FILES = [
    folder + "/" + name
    for folder in [
        "scripted",
        "seeded",
    ]
    for name in [
        "config.json",
        "model.safetensors",
        "tokenizer.json",
        "tokenizer_config.json",
    ]
]

genrule(
    name = "model_files",
    srcs = [":folders"],
    outs = MODEL_FILES,
    cmd = "$(location @venv//:python) -B -m tests.generate.folders $(RULEDIR)",
    tools = ["@venv//:python"],
)

pipit_test(
    name = "generator_test",
    srcs = ["generator_test.c"],
    data = MODEL_FILES,
    gpu = True,
    visibility = ["//:__pkg__"],
    deps = [
        "//tests/support",
        "//tools/text",
    ],
)
