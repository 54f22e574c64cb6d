"""Compiles .cu files with nvcc."""

load("@cuda//:toolkit.bzl", "HAS_CUDNN", "NVCC")
load("@pipit_rules//:defs.bzl", CcInfo = "cc_info")
load(":generations.bzl", "GENERATION_ATTRS", "gencode_flags")

WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers", "-Wno-unused-parameter"]
CUDA_DEFINES = ["PIPIT_WITH_CUDA=1", "PIPIT_WITH_CUDNN=" + ("1" if HAS_CUDNN else "0")]

# --copt is left out on purpose, so that a sanitizer build reuses the objects.
_FLAGS = [
    "-std=c++17",
    "-O2",
    "-Werror=all-warnings",
    "-Xfatbin=-compress-all",
    "-Xcompiler=" + ",".join(WARNINGS + ["-fPIC", "-fvisibility=hidden"]),
]

def if_cuda(with_cuda, otherwise = []):
    """Selects by whether this build has CUDA: the Toolkit is there, and --config=cpu is not."""
    return select({
        "//tools/build:cpu_only": otherwise,
        "//conditions:default": with_cuda if NVCC else otherwise,
    })

def _cuda_objects(ctx):
    deps = [dep[CcInfo].compilation_context for dep in ctx.attr.deps]
    headers = depset(
        [file for file in ctx.files.srcs if file.extension not in ("c", "cu")] + [ctx.file._version],
        transitive = [dep.headers for dep in deps],
    )
    defines = depset(CUDA_DEFINES + ctx.attr.defines, transitive = [dep.defines for dep in deps])
    folders = depset([ctx.label.workspace_root or "."], transitive = [dep.includes for dep in deps], order = "preorder")
    flags = _FLAGS + ["-I" + folder for folder in folders.to_list()] + gencode_flags(ctx)
    objects = []
    for source in ctx.files.srcs:
        if source.extension != "cu":
            continue
        output = ctx.actions.declare_file("_objs/{}/{}.pic.o".format(ctx.label.name, source.short_path))
        arguments = ctx.actions.args().add_all(flags).add_all(defines, format_each = "-D%s")
        ctx.actions.run(
            executable = NVCC,
            arguments = [arguments.add("-c", source).add("-o", output)],
            inputs = depset([source], transitive = [headers]),
            outputs = [output],
            mnemonic = "Nvcc",
            progress_message = "Compiling " + source.short_path,
            use_default_shell_env = True,
        )
        objects.append(output)
    return DefaultInfo(files = depset(objects))

cuda_objects = rule(
    _cuda_objects,
    doc = "One object for each .cu file in srcs. The headers in srcs and deps can be included.",
    attrs = GENERATION_ATTRS | {
        "srcs": attr.label_list(allow_files = True),
        "deps": attr.label_list(providers = [CcInfo]),
        "defines": attr.string_list(),
        "_version": attr.label(default = "@cuda//:version.txt", allow_single_file = True),
    },
)
