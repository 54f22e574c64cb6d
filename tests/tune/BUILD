load("//tools/build:defs.bzl", "pipit_test")

package(default_visibility = ["//:__pkg__"])

pipit_test(
    name = "fit_test",
    srcs = ["fit_test.c"],
    deps = [
        "//tests/support",
        "//tools/tune:fit",
    ],
)

pipit_test(
    name = "measure_test",
    srcs = ["measure_test.c"],
    gpu = True,
    deps = [
        "//tests/support",
        "//tools/tune:fit",
        "//tools/tune:measure",
    ],
)
