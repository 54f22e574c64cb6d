"""What the build takes from the machine: the CUDA Toolkit, C libraries and the tests' Python."""

def _setup(ctx, function):
    """Calls a function of setup.sh, which the wrapper shares."""
    script = ctx.path(Label("//tools/build:setup.sh"))
    return ctx.execute(["bash", "-c", 'source "$0" && ' + function, script], timeout = 1800)

def _first_existing(ctx, paths):
    found = [path for path in paths if ctx.path(path).exists]
    return ctx.path(found[0]) if found else None

def _system_library(ctx, name):
    path = ctx.execute(["gcc", "-print-file-name=" + name]).stdout.strip()
    return ctx.path(path) if path.startswith("/") else None

_CUDA_BUILD = """
load("@pipit_rules//:defs.bzl", "cc_library")

exports_files(["version.txt"])

cc_library(
    name = "runtime",
    srcs = glob(["*.a"], allow_empty = True),
    hdrs = glob(["include/*.h", "include/*.hpp", "include/crt/*"], allow_empty = True),
    includes = ["include"],
    linkopts = ["-ldl", "-lrt", "-lpthread"],
    linkstatic = True,
    visibility = ["//visibility:public"],
)
"""

def _link_toolkit(ctx, nvcc):
    """Links the Toolkit's headers and runtime into the repository; returns whether cuDNN is there."""
    top = _setup(ctx, "cuda_root").stdout.strip() or "/usr"
    roots = [top, "{}/targets/{}-linux".format(top, ctx.os.arch.replace("amd64", "x86_64"))]
    runtime = _first_existing(
        ctx,
        [root + lib + "/libcudart_static.a" for root in roots for lib in ["/lib64", "/lib"]],
    ) or _system_library(ctx, "libcudart_static.a")
    if not runtime:
        fail("{} has no libcudart_static.a. Set CUDA_HOME to a complete Toolkit.".format(nvcc))
    ctx.symlink(runtime, "libcudart_static.a")

    # A distribution's Toolkit has its headers in /usr/include, where the compiler looks anyway.
    header = _first_existing(ctx, [root + "/include/cuda.h" for root in roots if top != "/usr"])
    headers = {path.basename: path for path in (header.dirname.readdir() if header else [])}
    if ctx.os.environ.get("CUDNN_HOME"):
        folder = ctx.path(ctx.os.environ["CUDNN_HOME"] + "/include")
        headers.update({p.basename: p for p in folder.readdir() if p.basename.startswith("cudnn")})
    for name, path in headers.items():
        ctx.symlink(path, "include/" + name)
    probe = ["gcc", "-E", "-Iinclude", "-include", "cudnn.h", "-o", "/dev/null", "-xc", "/dev/null"]
    return ctx.execute(probe).return_code == 0

def _numbers(result):
    """The lines such as sm_86 or 8.6 in a command's output, each as 86."""
    lines = result.stdout.replace("sm_", "").replace(".", "").splitlines()
    return [int(line) for line in lines if line.isdigit()]

def _cuda_toolkit(ctx):
    nvcc = _setup(ctx, "find_nvcc").stdout.strip()
    cudnn = _link_toolkit(ctx, nvcc) if nvcc else False
    ctx.file("version.txt", ctx.execute([nvcc, "--version"]).stdout if nvcc else "")
    ask_cards = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    facts = {
        "NVCC": nvcc,
        "HAS_CUDNN": cudnn,
        "TOOLKIT_CARDS": _numbers(ctx.execute([nvcc, "--list-gpu-code"])) if nvcc else [],
        "LOCAL_CARDS": _numbers(ctx.execute(ask_cards, timeout = 30)) if nvcc else [],
    }
    ctx.file("toolkit.bzl", "".join(["{} = {}\n".format(name, repr(facts[name])) for name in facts]))
    ctx.file("BUILD", _CUDA_BUILD)

cuda_toolkit = repository_rule(
    _cuda_toolkit,
    doc = "The CUDA Toolkit, and this machine's cards. Without a Toolkit, NVCC in toolkit.bzl is empty.",
    environ = ["CUDA_HOME", "CUDNN_HOME", "PATH"],
    local = True,
)

_SYSTEM_BUILD = """
load("@pipit_rules//:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

exports_files(["libcmocka.so.0"])

filegroup(name = "licences", srcs = glob(["LGPL-2.1", "LICENSE.*"]))

cc_library(name = "cmocka", linkopts = ["-lcmocka"])

cc_library(name = "exif", srcs = ["libexif.a"], linkopts = ["-lm"], linkstatic = True)

cc_library(name = "jansson", srcs = ["libjansson.a"], linkstatic = True)

cc_library(name = "pcre2", srcs = ["libpcre2-8.a"], linkstatic = True)

cc_library(name = "stb", hdrs = glob(["stb/stb_image*.h"]), includes = ["stb"], linkopts = ["-lm"])

cc_library(name = "utf8proc", srcs = ["libutf8proc.a"], linkstatic = True)
"""

def _system_libraries(ctx):
    for name in ["libcmocka.so.0", "libexif.a", "libjansson.a", "libpcre2-8.a", "libutf8proc.a"]:
        path = _system_library(ctx, name)
        if not path:
            fail("{} is not installed. Build with tools/bazel, which installs it.".format(name))
        ctx.symlink(path, name)
    ctx.symlink("/usr/include/stb", "stb")
    ctx.symlink("/usr/share/common-licenses/LGPL-2.1", "LGPL-2.1")
    ctx.symlink("/usr/share/doc/libpcre2-dev/copyright", "LICENSE.pcre2")
    ctx.symlink("/usr/share/doc/libutf8proc-dev/copyright", "LICENSE.utf8proc")
    ctx.file("BUILD", _SYSTEM_BUILD)

system_libraries = repository_rule(
    _system_libraries,
    doc = "The distribution's C libraries; static where a program that we ship uses them.",
    local = True,
)

def _test_venv(ctx):
    requirements = ctx.read(ctx.workspace_root.get_child("tests", "requirements.txt"))
    result = _setup(ctx, "test_venv")
    if result.return_code:
        fail(result.stderr)

    # The pins are part of the script so that changing one runs the tests again.
    # onnxruntime would otherwise collect telemetry.
    ctx.file("python", "#!/bin/sh\n# {}\nexport ORT_DISABLE_TELEMETRY=1\nexec '{}/bin/python' \"$@\"\n".format(
        requirements.replace("\n", " "),
        result.stdout.strip(),
    ))
    ctx.file("BUILD", 'exports_files(["python"])\n')

test_venv = repository_rule(
    _test_venv,
    doc = "A Python with tests/requirements.txt.",
    environ = ["XDG_CACHE_HOME"],
    local = True,
)

def _build_rules(ctx):
    ctx.symlink(ctx.attr.source, "defs.bzl")
    ctx.file("BUILD")

build_rules = repository_rule(
    _build_rules,
    doc = "The C and shell rules, as defs.bzl. A WORKSPACE and a module get them from different places.",
    attrs = {"source": attr.label()},
)

def _stand_in(ctx):
    for path in ctx.path(Label("//tools/build:BUILD")).dirname.get_child("stand_ins").readdir():
        ctx.symlink(path, path.basename)

stand_in = repository_rule(_stand_in, local = True)

# buildifier: disable=unnamed-macro
def pipit_repositories(offline = False):
    """Declares @cuda, @pipit_rules and @system. A workspace that depends on pipit calls this too.

    Args:
      offline: also stand in for the three repositories that Bazel 7's own files would download.
        Bazel 8 needs the real ones.
    """
    build_rules(name = "pipit_rules", source = Label(":workspace_rules.bzl"))
    cuda_toolkit(name = "cuda")
    system_libraries(name = "system")
    if offline and int(native.bazel_version.split(".")[0] or "8") < 8:
        for name in ["bazel_skylib", "rules_cc", "rules_python"]:
            stand_in(name = name)
