"""The relocatable tarball. See docs/installing.md."""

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
    folder = ctx.actions.declare_directory(ctx.label.name)
    tarball = ctx.actions.declare_file("pipit.tar.gz")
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
    doc = "pipit.tar.gz, and the folder NAME with the same files.",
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
