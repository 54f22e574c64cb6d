load("//tools/build:defs.bzl", "pipit_library", "pipit_test")

package(default_visibility = [
    "//:__pkg__",
    "//tests:__subpackages__",
])

pipit_library(
    name = "sketch",
    testonly = True,
    srcs = ["sketch.c"],
    hdrs = [
        "runners.h",
        "sketch.h",
    ],
    deps = [
        "//engine",
        "//tests/support",
    ],
)

pipit_test(
    name = "plan_test",
    srcs = ["plan_test.c"],
    deps = [
        ":sketch",
        "//engine/plan",
    ],
)

[pipit_test(
    name = name,
    srcs = [name + ".c"],
    gpu = True,
    deps = [":sketch"],
) for name in [
    "borrow_test",
    "rewrite_test",
    "runner_test",
    "state_test",
]]

pipit_test(
    name = "random_test",
    srcs = ["random_test.c"],
    gpu = True,
    deps = [
        ":sketch",
        "//ops/random",
    ],
)
