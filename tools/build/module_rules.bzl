"""@pipit_rules//:defs.bzl in a module. Bazel 9 has none of these built in."""

load("@rules_cc//cc:cc_binary.bzl", _cc_binary = "cc_binary")
load("@rules_cc//cc:cc_library.bzl", _cc_library = "cc_library")
load("@rules_cc//cc:cc_test.bzl", _cc_test = "cc_test")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load("@rules_shell//shell:sh_test.bzl", _sh_test = "sh_test")

cc_binary = _cc_binary
cc_library = _cc_library
cc_test = _cc_test
sh_test = _sh_test
cc_info = CcInfo

X86_64 = struct(constraints = [Label("@platforms//cpu:x86_64")], options = {})
