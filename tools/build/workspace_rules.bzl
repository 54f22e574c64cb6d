"""@pipit_rules//:defs.bzl in a WORKSPACE: Bazel's own rules, so that nothing more is downloaded."""

cc_binary = native.cc_binary
cc_library = native.cc_library
cc_test = native.cc_test
sh_test = native.sh_test
cc_info = CcInfo  # buildifier: disable=native-cc-info

# A cross-compiler is chosen with --cpu here, which leaves the platform as it is.
X86_64 = struct(constraints = [], options = {"cpu": "k8"})
