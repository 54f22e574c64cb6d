load("@pipit_rules//:defs.bzl", "X86_64")
load(":generations.bzl", "CHOICES", "packaging_setting")

package(default_visibility = ["//visibility:public"])

exports_files([
    "pytest.sh",
    "report_bundle.sh",
    "run_bundle.sh",
    "setup.sh",
])

packaging_setting(
    name = "packaging",
    build_setting_default = False,
)

[config_setting(
    name = choice,
    define_values = {"cuda_archs": choice},
) for choice in CHOICES]

config_setting(
    name = "cpu_only",
    define_values = {"cuda": "off"},
)

config_setting(
    name = "x86_64",
    constraint_values = X86_64.constraints,
    values = X86_64.options,
)
