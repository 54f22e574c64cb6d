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
