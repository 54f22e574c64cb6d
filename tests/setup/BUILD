load("//tools/build:defs.bzl", "pipit_py_test")

pipit_py_test(
    name = "wrapper_test",
    srcs = ["wrapper_test.py"],
    data = [
        "//tools:bazel",
        "//tools/build:setup.sh",
    ],
)

pipit_py_test(
    name = "counting_test",
    srcs = ["counting_test.py"],
    data = [
        "//:.ci/count_tests.py",
        "//tools/build:run_bundle.sh",
    ],
)

pipit_py_test(
    name = "bundle_test",
    srcs = ["bundle_test.py"],
    data = [
        "//tests/onnx:check_archive.sh",
        "//tools:gpu_report",
        "//tools/build:report_bundle.sh",
        "//tools/build:run_bundle.sh",
    ],
)
