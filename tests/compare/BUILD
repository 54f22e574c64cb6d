load("//tools/build:defs.bzl", "pipit_test")

package(default_visibility = ["//:__pkg__"])

pipit_test(
    name = "compare_test",
    srcs = ["compare_test.c"],
    gpu = True,
    deps = [
        "//engine/runtime:device",
        "//ops",
        "//tests/support",
        "//tools/compare",
    ],
)

pipit_test(
    name = "results_test",
    srcs = ["results_test.c"],
    deps = [
        "//tests/support",
        "//tools/cli:commands",
    ],
)
