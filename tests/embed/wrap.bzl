"""Lets a test stand between the engine and the functions that it calls."""

load("@pipit_rules//:defs.bzl", CcInfo = "cc_info")
load("//tools/dist:dist.bzl", "archives")

def _wrapped_object(ctx):
    own = [file for file in archives(ctx.attr.library) if not file.is_source]
    output = ctx.actions.declare_file(ctx.label.name + ".pic.o")
    arguments = ctx.actions.args().add_all(ctx.attr.functions, format_each = "--wrap=%s")
    ctx.actions.run_shell(
        command = 'ld -r --whole-archive "$@"',
        arguments = [arguments.add_all(own).add("-o", output)],
        inputs = own,
        outputs = [output],
        use_default_shell_env = True,
    )
    headers = ctx.attr.library[CcInfo].compilation_context
    return [DefaultInfo(files = depset([output])), CcInfo(compilation_context = headers)]

wrapped_object = rule(
    _wrapped_object,
    doc = "A library as headers, and one object that calls __wrap_F for each F. CUDA still calls F.",
    attrs = {"library": attr.label(providers = [CcInfo]), "functions": attr.string_list()},
)
