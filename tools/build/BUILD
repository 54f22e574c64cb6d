load("@pipit_rules//:defs.bzl", "X86_64")

package(default_visibility = ["//visibility:public"])

exports_files([
    "pytest.sh",
    "run_bundle.sh",
    "setup.sh",
])

config_setting(
    name = "quick",
    define_values = {"cuda_archs": "quick"},
)

config_setting(
    name = "cpu_only",
    define_values = {"cuda": "off"},
)

config_setting(
    name = "x86_64",
    constraint_values = X86_64.constraints,
    values = X86_64.options,
)
