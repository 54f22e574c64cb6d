load("//tools/build:defs.bzl", "pipit_binary")

pipit_binary(
    name = "driver",
    testonly = True,
    srcs = ["driver.c"],
    deps = [
        "//tools/text/tokenizer",
        "@system//:jansson",
    ],
)
