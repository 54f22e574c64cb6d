load("//tools/build:defs.bzl", "pipit_py_test", "pipit_test")

filegroup(
    name = "whispers",
    srcs = [
        "answers.npz",
        "recordings.py",
        "whispers.py",
        "//tests/models:seeded",
    ],
    visibility = ["//tests:__subpackages__"],
)

# One target, since starting Python takes as long as the tests do.
pipit_py_test(
    name = "commands_test",
    srcs = glob(["*_test.py"]),
    deps = [
        ":whispers",
        "//tests/cli:harness",
    ],
)

FILES = [
    "long.f32",
    "long.txt",
    "seeded/config.json",
    "seeded/generation_config.json",
    "seeded/model.safetensors",
    "seeded/tokenizer.json",
]

genrule(
    name = "files",
    srcs = [":whispers"],
    outs = FILES,
    cmd = "$(location @venv//:python) -B -m tests.audio.whispers $(RULEDIR)",
    tools = ["@venv//:python"],
)

pipit_test(
    name = "transcriber_test",
    srcs = ["transcriber_test.c"],
    data = FILES,
    gpu = True,
    visibility = ["//:__pkg__"],
    deps = [
        "//tests/support",
        "//tools/audio",
    ],
)

pipit_test(
    name = "subtitles_test",
    srcs = ["subtitles_test.c"],
    deps = [
        "//tests/support",
        "//tools/cli:commands",
    ],
)
