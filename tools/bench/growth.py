"""Times whole pipit commands on models of two sizes, to show work that grows faster than the model.

growth.py PIPIT [--device cpu] [NAME...]
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable

import numpy as np
import onnx

FACTOR = 10
HEADER = '<ir_version: 9, opset_import: ["": 19]>\n'


def many_alive(count: int) -> str:
    """Every value of a chain is read again after the chain's end."""
    chain = [f"v{i + 1} = Softmax(v{i})" for i in range(count)]
    sums = [f"s{i} = MatMul(s{i + 1}, v{i})" for i in reversed(range(count))]
    body = "\n".join([*chain, f"s{count} = Neg(v{count})", *sums])
    return f"g (float[8, 8] v0) => (float[8, 8] s0) {{ {body} }}"


def many_outputs(count: int) -> str:
    outputs = ", ".join(f"float[8, 8] v{i + 1}" for i in range(count))
    body = "\n".join(f"v{i + 1} = Softmax(v{i})" for i in range(count))
    return f"g (float[8, 8] v0) => ({outputs}) {{ {body} }}"


def many_weights(count: int) -> str:
    values = ", ".join(["1"] * 80)
    weights = ", ".join(f"float[80] w{i} = {{{i}, {values[3:]}}}" for i in range(count))
    body = "\n".join(f"a{i} = Add(v{i}, w{i})\nv{i + 1} = Softmax(a{i})" for i in range(count))
    return f"g (float[80] v0) => (float[80] v{count}) <{weights}> {{ {body} }}"


def many_branches(count: int) -> str:
    body = "\n".join(
        f"""s{i} = ReduceSum<keepdims = 0>(v{i})
        c{i} = Greater(s{i}, zero)
        v{i + 1} = If(c{i}) <then_branch = yes () => (float[] n{i}) {{ n{i} = Neg(v{i}) }},
                             else_branch = no () => (float[] a{i}) {{ a{i} = Abs(v{i}) }}>"""
        for i in range(count)
    )
    return f"g (float[100] v0) => (float[100] v{count}) <float zero = {{0}}> {{ {body} }}"


def nested_concats(count: int) -> str:
    """Each Concat holds the one before it, which has another reader."""
    body = "\n".join(
        f"s{i} = Slice(v{i}, zero, one)\nn{i} = Neg(s{i})\nv{i + 1} = Concat<axis = 0>(v{i}, n{i})"
        for i in range(count)
    )
    return f"""g (float[1, 4] v0) => (float[?, 4] v{count})
        <int64[1] zero = {{0}}, int64[1] one = {{1}}> {{ {body} }}"""


def row_loop(count: int, read: str) -> str:
    return f"""g (float[{count}, 1024] x) => (float[] y)
        <int64 trips = {{{count}}}, int64[1] one = {{1}}> {{
      y = Loop(trips, "") <body = body (int64 i, bool go) => (bool again, float[] sum) {{
        again = Identity(go)
        {read}
        sum = ReduceSum(row)
      }}>
    }}"""


SLICE = "start = Reshape(i, one)\nend = Add(start, one)\nrow = Slice(x, start, end)"
MODELS: dict[str, tuple[int, Callable[[int], str]]] = {
    "many_alive": (3000, many_alive),
    "many_outputs": (3000, many_outputs),
    "many_weights": (2000, many_weights),
    "many_branches": (320, many_branches),
    "nested_concats": (2000, nested_concats),
    "gathered_rows": (2000, lambda count: row_loop(count, "row = Gather(x, i)")),
    "sliced_rows": (2000, lambda count: row_loop(count, SLICE)),
}


def seconds(pipit: str, device: str, text: str) -> float:
    """The least of three runs of a process that loads, plans and runs the model."""
    with tempfile.TemporaryDirectory() as folder:
        model = onnx.parser.parse_model(HEADER + text)
        paths = [f"{folder}/model.onnx", f"{folder}/input.npy"]
        onnx.save(model, paths[0])
        shape = [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim]
        np.save(paths[1], np.random.default_rng(0).standard_normal(shape, np.float32))
        times = []
        for _ in range(3):
            start = time.perf_counter()
            command = [pipit, "run", *paths, "--device", device]
            subprocess.run(command, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipit")
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--device", default="cpu")
    args = parser.parse_intermixed_args()
    for name in args.names:
        count, make = MODELS[name]
        small, large = (seconds(args.pipit, args.device, make(n)) for n in (count, FACTOR * count))
        print(
            f"{name:14} {count:5}: {small:6.3f} s  {FACTOR * count:6}: {large:6.3f} s  "
            f"{large / small:5.1f} times",
            flush=True,
        )


if __name__ == "__main__":
    main()
