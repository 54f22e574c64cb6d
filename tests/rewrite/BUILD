load("//tools/build:defs.bzl", "pipit_py_test")

pipit_py_test(
    name = "property_test",
    srcs = ["property_test.py"],
    data = [
        "bounds.py",
        "compare.py",
        "recipes.py",
        "//:pipit",
    ],
    env_inherit = [
        "CUDA_VISIBLE_DEVICES",
        "LD_LIBRARY_PATH",
        "PIPIT_REQUIRE_GPU",
    ],
    tags = ["gpu"],
)
