load("//tools/build:cuda.bzl", "if_cuda")
load("//tools/build:defs.bzl", "pipit_py_test", "pipit_test")
load(":wrap.bzl", "wrapped_object")

package(default_visibility = ["//:__pkg__"])

pipit_test(
    name = "custom_test",
    srcs = ["custom_test.c"],
    cuda_srcs = ["custom_kernel.cu"],
    gpu = True,
    deps = ["//tests/engine:sketch"],
)

[pipit_test(
    name = name,
    srcs = [name + ".c"],
    cuda_deps = ["@cuda//:runtime"],
    gpu = True,
    deps = [
        "//engine/runtime",
        "//tests/engine:sketch",
    ],
) for name in [
    "guest_test",
    "host_test",
    "soak_test",
    "stream_test",
]]

CONTROL_MODELS = [name + ".onnx" for name in [
    "branches",
    "counting",
    "gathered_rows",
    "sized_by_data",
    "sliced_rows",
    "stacking",
]]

genrule(
    name = "control_models",
    srcs = ["control_models.py"],
    outs = CONTROL_MODELS,
    cmd = "$(location @venv//:python) $< $(OUTS)",
    tools = ["@venv//:python"],
)

pipit_test(
    name = "control_test",
    srcs = ["control_test.c"],
    data = CONTROL_MODELS,
    gpu = True,
    deps = [
        "//engine/runtime",
        "//tests/engine:sketch",
    ],
)

wrapped_object(
    name = "stand_in_engine",
    testonly = True,
    functions = ["cuda" + name for name in """
        DeviceGetAttribute DriverGetVersion EventCreateWithFlags EventDestroy EventRecord
        EventSynchronize Free FreeHost FuncGetAttributes FuncSetAttribute GetDevice GetDeviceCount
        GetDeviceProperties GetDriverEntryPointByVersion GetLastError GraphAddNode GraphCreate
        GraphDestroy GraphExecDestroy GraphInstantiate GraphLaunch HostAlloc LaunchKernelExC Malloc
        MemcpyAsync MemcpyFromSymbolAsync SetDevice StreamBeginCapture StreamCreateWithFlags
        StreamDestroy StreamEndCapture StreamSynchronize ThreadExchangeStreamCaptureMode
    """.replace("\n", " ").split(" ") if name],
    library = "//tests/engine:sketch",
)

pipit_test(
    name = "two_cards_test",
    srcs = [
        "two_cards_test.c",
        ":stand_in_engine",
    ],
    cuda_deps = ["@cuda//:runtime"],
    deps = [":stand_in_engine"],
)

wrapped_object(
    name = "failing_engine",
    testonly = True,
    functions = [
        "aligned_alloc",
        "calloc",
        "cudaEventCreateWithFlags",
        "cudaEventDestroy",
        "cudaFree",
        "cudaFreeHost",
        "cudaGraphExecDestroy",
        "cudaGraphInstantiate",
        "cudaHostAlloc",
        "cudaMalloc",
        "cudaStreamCreateWithFlags",
        "cudaStreamDestroy",
        "free",
        "malloc",
        "mmap",
        "munmap",
        "pool_alloc",
        "posix_memalign",
        "realloc",
        "reallocarray",
        "region_alloc",
        "tsearch",
    ],
    library = "//tests/engine:sketch",
)

genrule(
    name = "winding",
    srcs = ["winding.onnxtxt"],
    outs = ["winding.onnx"],
    cmd = "$(location @venv//:python) -W ignore -c 'import onnx; onnx.save(onnx.load(\"$<\"), \"$@\")'",
    tools = ["@venv//:python"],
)

pipit_test(
    name = "failure_test",
    srcs = [
        "failure_test.c",
        ":failing_engine",
    ],
    cuda_deps = ["@cuda//:runtime"],
    data = [
        "winding.onnx",
        "//models:builtin.onnx",
    ],
    gpu = True,
    deps = [":failing_engine"],
)

pipit_py_test(
    name = "examples_test",
    srcs = ["examples_test.py"],
    data = [
        "//models:builtin.onnx",
        "//models:builtin_sample.png",
        "//tools/examples:classify",
        "//tools/examples:faces",
        "//tools/examples:multiply",
        "//tools/examples:serve",
        "//tools/examples:voice",
    ] + if_cuda(["//tools/examples:frames"]),
    deps = [
        "//tests/audio:whispers",
        "//tests/cli:harness",
    ],
)
