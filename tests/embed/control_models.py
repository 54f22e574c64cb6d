"""Writes the models with control flow that the C tests load."""

import sys
from pathlib import Path

import onnx

HEADER = '<ir_version: 9, opset_import: ["": 19]>\n'


def looping(outputs, loop_inputs, body_outputs, body, results="y"):
    return f"""g (float[?, ?] x, int64 trips) => ({outputs})
        <bool yes = {{1}}, float zero = {{0}}, int64[1] one = {{1}}, int64[1] first = {{0}}> {{
      {results} = Loop(trips, yes{loop_inputs}) <body = body (int64 i, bool go
          {", float[] before" if loop_inputs else ""}) => (bool again, {body_outputs}) {{
        again = Identity(go)
        {body}
      }}>
    }}"""


def branches(count):
    """Each If adds 1 to a positive sum, and takes 1 from another."""
    lines = [
        f"""s{i} = ReduceSum<keepdims = 0>(v{i})
        c{i} = Greater(s{i}, zero)
        v{i + 1} = If(c{i}) <then_branch = up () => (float[] u{i}) {{ u{i} = Add(v{i}, one) }},
                             else_branch = down () => (float[] d{i}) {{ d{i} = Sub(v{i}, one) }}>"""
        for i in range(count)
    ]
    return f"""g (float[?, ?] x) => (float[?, ?] y) <float zero = {{0}}, float one = {{1}}> {{
      v0 = Identity(x)
      {" ".join(lines)}
      y = Identity(v{count})
    }}"""


MODELS = {
    "branches": branches(40),
    "counting": looping("float[?, ?] y", ", x", "float[] after", "after = Neg(before)"),
    "stacking": looping("float[?, ?, ?] y", "", "float[?, ?] row", "row = Neg(x)"),
    "gathered_rows": looping("float[?, ?] y", "", "float[?] row", "row = Gather(x, i)"),
    "sliced_rows": looping(
        "float[?, ?, ?] y",
        "",
        "float[1, ?] row",
        "start = Reshape(i, one) end = Add(start, one) row = Slice(x, start, end, first)",
    ),
    "sized_by_data": looping(
        "int64[?, 2, ?] y", "", "int64[2, ?] row", "n = Neg(x) row = NonZero(n)"
    ),
}

if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        onnx.save(onnx.parser.parse_model(HEADER + MODELS[path.stem]), path)
