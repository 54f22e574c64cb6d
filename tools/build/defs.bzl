"""The macros that every BUILD file uses. See docs/building.md."""

load("@pipit_rules//:defs.bzl", "cc_binary", "cc_library", "cc_test", "sh_test")
load(":cuda.bzl", "CUDA_DEFINES", "WARNINGS", "cuda_objects", "if_cuda")

_COPTS = ["-std=c11", "-D_GNU_SOURCE", "-fvisibility=hidden"] + WARNINGS
_CPU_DEFINES = ["PIPIT_WITH_CUDA=0", "PIPIT_WITH_CUDNN=0"]

# As op_best_isa() tests them. Only the portable one is built for other processors.
_SIMD_COPTS = {
    "portable": [],
    "avx2": ["-DSIMD_AVX2", "-mavx2", "-mfma"],
    "avx512": ["-DSIMD_AVX512", "-mfma"] + ["-mavx512" + part for part in ["f", "bw", "dq", "vl"]],
}
_VECTOR_COPTS = ["-ffp-contract=fast", "-fno-math-errno", "-ftree-vectorize"]

def _c_target(
        rule,
        name,
        srcs = [],
        hdrs = [],
        deps = [],
        cuda_srcs = [],
        cuda_hdrs = [],
        cuda_deps = [],
        copts = [],
        linkopts = [],
        local_defines = [],
        **kwargs):
    if cuda_srcs or cuda_hdrs:
        cuda_deps = cuda_deps + ["@cuda//:runtime"]
    cuda_hdrs = cuda_hdrs + [src for src in cuda_srcs if src.endswith(".cuh")]
    kernels = [src for src in cuda_srcs if src.endswith(".cu")]
    cuda_srcs = [src for src in cuda_srcs if not src.endswith((".cu", ".cuh"))]
    if kernels:
        cuda_objects(
            name = name + "_cu",
            srcs = srcs + hdrs + if_cuda(kernels + cuda_srcs + cuda_hdrs),
            deps = deps + if_cuda(cuda_deps),
            defines = local_defines + kwargs.get("defines", []),
            testonly = kwargs.get("testonly"),
            visibility = ["//visibility:private"],
        )
        cuda_srcs.append(name + "_cu")
    if hdrs or cuda_hdrs:
        kwargs["hdrs"] = hdrs + if_cuda(cuda_hdrs)
    if native.repository_name() != "@":
        # Another workspace has neither our .bazelrc nor, perhaps, our compiler.
        copts = copts + ["-O2", "-Wno-error"]
    rule(
        name = name,
        srcs = srcs + if_cuda(cuda_srcs),
        deps = deps + if_cuda(cuda_deps),
        copts = _COPTS + copts,
        linkopts = linkopts + ["-lm", "-pthread"],
        local_defines = local_defines + if_cuda(CUDA_DEFINES, _CPU_DEFINES),
        linkstatic = True,
        **kwargs
    )

def pipit_library(name, simd_srcs = [], **kwargs):
    """A cc_library in C11. cuda_srcs (.cu or .c), cuda_hdrs and cuda_deps join in a CUDA build.

    Args:
      name: The target.
      simd_srcs: Files that are compiled once for each instruction set: see ops/cpu/simd.h.
      **kwargs: The other arguments.
    """
    deps = kwargs.pop("deps", [])
    for isa, copts in _SIMD_COPTS.items() if simd_srcs else []:
        _c_target(
            cc_library,
            name + "_" + isa,
            srcs = simd_srcs + kwargs["hdrs"],
            deps = deps,
            copts = _VECTOR_COPTS + copts,
            tags = ["manual"],
            visibility = ["//visibility:private"],
        )
    if simd_srcs:
        deps = deps + select({
            "//tools/build:x86_64": [name + "_" + isa for isa in _SIMD_COPTS],
            "//conditions:default": [name + "_portable"],
        })

        # They call back into this library, which the linker has passed by then.
        kwargs["alwayslink"] = True
    _c_target(cc_library, name, deps = deps, **kwargs)

def pipit_binary(name, **kwargs):
    """A cc_binary, with the arguments of pipit_library apart from the headers."""
    _c_target(cc_binary, name, **kwargs)

def pipit_test(name, deps = [], gpu = False, tags = [], **kwargs):
    """A cmocka test. With gpu, its cases skip where there is no GPU."""
    _c_target(
        cc_test,
        name,
        deps = deps + ([] if "@system//:cmocka" in deps else ["@system//:cmocka"]),
        tags = tags + (["gpu"] if gpu else []),
        env_inherit = ["CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "PIPIT_REQUIRE_GPU"] if gpu else [],
        testonly = True,
        **kwargs
    )

def pipit_py_test(name, srcs, deps = [], data = [], args = [], **kwargs):
    """Runs pytest on srcs. The working folder and the import path are the repository's root."""
    sh_test(
        name = name,
        srcs = ["//tools/build:pytest.sh"],
        args = ["$(rootpath @venv//:python)"] + ["$(rootpaths {})".format(src) for src in srcs] + args,
        data = srcs + deps + data + ["@venv//:python"],
        **kwargs
    )

# An array, since Bazel would not see a change in a file that is named only by .incbin.
_EMBED = """{{
  echo '#include <stddef.h>'
  echo '_Alignas(16) const unsigned char {symbol}[] = {{'
  od -An -v -tu1 $< | sed 's/[0-9]\\+/&,/g'
  echo '}};'
  echo 'const size_t {symbol}_size = sizeof {symbol};'
}} > $@"""

def pipit_embed(name, src, symbol, **kwargs):
    """A library with src as `const unsigned char SYMBOL[]`, and `const size_t SYMBOL_size`."""
    native.genrule(
        name = name + "_source",
        srcs = [src],
        outs = [name + "_embedded.c"],
        cmd = _EMBED.format(symbol = symbol),
        testonly = kwargs.get("testonly"),
        visibility = ["//visibility:private"],
    )
    pipit_library(name, srcs = [name + "_source"], **kwargs)
