"""The relocatable tarball. See docs/installing.md."""

load("@cuda//:toolkit.bzl", "NVCC")
load("@pipit_rules//:defs.bzl", CcInfo = "cc_info")
load("//tools/build:generations.bzl", "CHOICES", "for_all_cards")

def archives(target):
    """The static libraries of a C library and of all that it depends on."""
    inputs = target[CcInfo].linking_context.linker_inputs.to_list()
    return [lib.pic_static_library or lib.static_library for input in inputs for lib in input.libraries]

def _dist(ctx):
    engine = archives(ctx.attr.engine)
    image, tasks = [
        [file for file in archives(library) if file not in engine]
        for library in [ctx.attr.image, ctx.attr.tasks]
    ]
    core = archives(ctx.attr._shim)[:1] + archives(ctx.attr._core)
    device = archives(ctx.attr._device)[:1] + [file for file in archives(ctx.attr._cuda) if file not in core]
    folder = ctx.actions.declare_directory(ctx.label.name + "/dist")
    tarball = ctx.actions.declare_file(ctx.label.name + "/pipit.tar.gz")
    data = ctx.files.data + ctx.files._templates
    arguments = ctx.actions.args().add(folder.path).add(tarball).add(ctx.executable.program)
    for library in [engine, core, device, image, tasks]:
        arguments.add_joined(library, join_with = " ")
    arguments.add_all(data)
    ctx.actions.run(
        executable = ctx.file._pack,
        arguments = [arguments],
        inputs = engine + core + image + tasks + data + [ctx.executable.program],
        outputs = [folder, tarball],
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([folder, tarball]), runfiles = ctx.runfiles([folder, tarball]))

dist = rule(
    _dist,
    doc = "NAME/pipit.tar.gz, and the folder NAME/dist with the same files.",
    attrs = {
        "program": attr.label(executable = True, cfg = "target"),
        "engine": attr.label(providers = [CcInfo]),
        "image": attr.label(providers = [CcInfo], doc = "Packed without the engine."),
        "tasks": attr.label(providers = [CcInfo], doc = "Likewise."),
        "data": attr.label_list(allow_files = True, doc = "Headers and licences."),
        "_core": attr.label(default = "//ops/core"),
        "_cuda": attr.label(default = "//ops/cuda"),
        "_device": attr.label(default = "//engine/runtime:device"),
        "_pack": attr.label(default = ":pack.sh", allow_single_file = True),
        "_shim": attr.label(default = ":shim"),
        "_templates": attr.label(default = ":templates"),
    },
)

def _copy_release(ctx):
    (packed,) = [file for file in ctx.files.dist if not file.is_directory]
    folder = ctx.actions.declare_directory(ctx.label.name)
    tarball = ctx.actions.declare_file(packed.basename)
    ctx.actions.run_shell(
        command = 'cp "$1" "$2" && tar xmf "$1" --strip-components=1 --no-same-owner -C "$3"',
        arguments = [packed.path, tarball.path, folder.path],
        inputs = [packed],
        outputs = [folder, tarball],
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([folder, tarball]), runfiles = ctx.runfiles([folder, tarball]))

_release = rule(
    _copy_release,
    attrs = {"dist": attr.label(cfg = for_all_cards), "all_cards": attr.bool()},
)

def release(name, **kwargs):
    """`dist` built for all cards, as pipit.tar.gz and the folder NAME.

    Where the options already choose the code, it shares its objects with the rest of the build.
    """
    chosen = {"//tools/build:" + choice: False for choice in ["cpu_only"] + CHOICES.keys()}
    _release(name = name, all_cards = select(chosen | {"//conditions:default": bool(NVCC)}), **kwargs)
