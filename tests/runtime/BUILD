load("//tools/build:defs.bzl", "pipit_test")

package(default_visibility = ["//:__pkg__"])

[pipit_test(
    name = name,
    srcs = [name + ".c"],
    gpu = True,
    deps = [
        "//engine/runtime:device",
        "//tests/support",
    ],
) for name in [
    "device_test",
    "pool_test",
    "tensor_test",
]]

pipit_test(
    name = "generations_test",
    srcs = ["generations_test.c"],
    deps = [
        "//engine/runtime:device",
        "//tests/support",
    ],
)

pipit_test(
    name = "streaming_test",
    srcs = ["streaming_test.c"],
    data = ["streaming_values.txt"],
    gpu = True,
    deps = [
        "//engine",
        "//tests/support",
    ],
)
