load("@pipit_rules//:defs.bzl", "sh_test")
load("//tools/build:defs.bzl", "pipit_py_test", "pipit_test")

filegroup(
    name = "cases",
    srcs = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ),
    data = [
        "//docs:operators.md",
        "//tests/cli:harness",
    ],
)

[
    pipit_py_test(
        name = test,
        srcs = [test + ".py"],
        env_inherit = [
            "CUDA_VISIBLE_DEVICES",
            "LD_LIBRARY_PATH",
            "PIPIT_REQUIRE_GPU",
        ],
        tags = ["gpu"],
        deps = [":cases"],
    )
    for test in [
        "cases_test",
        "quantized_gpu_test",
        "refusal_test",
        "shared_data_test",
    ]
]

pipit_py_test(
    name = "attributes_test",
    srcs = ["attributes_test.py"],
    deps = [":cases"],
)

pipit_py_test(
    name = "operators_page_test",
    srcs = ["operators_page_test.py"],
    data = ["//tools/docs:operators"],
    deps = [":cases"],
)

pipit_py_test(
    name = "quantized_plan_test",
    srcs = ["quantized_plan_test.py"],
    deps = [":cases"],
)

pipit_test(
    name = "reported_test",
    srcs = ["reported_test.c"],
    data = glob(["reported/**"]),
    gpu = True,
    visibility = ["//:__pkg__"],
    deps = [
        "//engine",
        "//tests/support",
        "//tools/cli:commands",
    ],
)

# The cases for the GPU test bundle, which runs where there is no Python.
[
    (
        genrule(
            name = source + "_cases",
            testonly = True,
            srcs = glob(
                ["*.py"],
                exclude = ["*_test.py"],
            ) + ["//docs:operators.md"],
            outs = [source + "_test.tar"],
            cmd = "$(location @venv//:python) -B $(location archive_cases.py) {} $@".format(source),
            tags = ["manual"],
            tools = ["@venv//:python"],
        ),
        sh_test(
            name = source + "_test",
            srcs = ["check_archive.sh"],
            data = [
                source + "_test.tar",
                "//:pipit",
            ],
            tags = ["manual"],
            visibility = ["//:__pkg__"],
        ),
    )
    for source in [
        "generated",
        "node",
    ]
]

exports_files(["check_archive.sh"])
