"""What older opsets' nodes become."""

import subprocess

import numpy as np
import onnxruntime
import pytest

from tests.loader.loading import INVALID, UNSUPPORTED, graph_of, nodes, refusal

ASYMMETRIC = "coordinate_transformation_mode=asymmetric"
REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare"]

# The last opset with the old form, the node, and what it becomes.
MOVED = [
    (9, "Slice <starts = [1], ends = [-1]> (x)", "Slice(x, int64<1>[1], int64<1>[-1])"),
    (
        9,
        "Slice <axes = [2], ends = [5], starts = [1]> (x)",
        "Slice(x, int64<1>[1], int64<1>[5], int64<1>[2])",
    ),
    (10, 'Pad <pads = [1, 2], mode = "edge"> (x)', "Pad(x, int64<2>[1 2]) mode=edge"),
    (12, "Squeeze <axes = [0]> (x)", "Squeeze(x, int64<1>[0])"),
    (12, "Unsqueeze <axes = [0, 2]> (x)", "Unsqueeze(x, int64<2>[0 2])"),
    (12, "Split <split = [3], axis = 1> (x)", "Split(x, int64<1>[3]) axis=1"),
    (12, "ReduceSum <axes = [1]> (x)", "ReduceSum(x, int64<1>[1])"),
    *[(17, f"Reduce{r} <axes = [1]> (x)", f"Reduce{r}(x, int64<1>[1])") for r in REDUCTIONS],
    (9, "TopK <k = 3> (x)", "TopK(x, int64<1>[3])"),
    (4, "Reshape <shape = [-1]> (x)", "Reshape(x, int64<1>[-1])"),
    (
        8,
        "Upsample <scales = [1.0, 2.0]> (x)",
        f"Resize(x, -, float32<2>[1 2]) {ASYMMETRIC} nearest_mode=floor",
    ),
]

CHANGED = [
    *[(12, f"{op}(x)", f"{op}(x) axis=1 flatten=1") for op in ("Softmax", "LogSoftmax", "Hardmax")],
    (12, "Softmax <axis = 2> (x)", "Softmax(x) axis=2 flatten=1"),
    (13, "Softmax(x)", "Softmax(x)"),
    (11, "Squeeze <axes: ints = []> (x)", "Squeeze(x)"),
    (11, "Dropout <ratio = 0.3> (x)", "Dropout(x)"),
    (6, "Dropout <is_test = 1> (x)", "Dropout(x) is_test=1"),
    (10, "Resize(x, x)", f"Resize(x, -, x) {ASYMMETRIC} nearest_mode=legacy"),
    (11, "Resize(x, x, x)", "Resize(x, x, x)"),
    (
        9,
        'Upsample <mode = "bilinear"> (x, x)',
        f"Resize(x, -, x) mode=linear {ASYMMETRIC} nearest_mode=floor",
    ),
    (10, "Scatter <axis = 1> (x, x, x)", "ScatterElements(x, x, x) axis=1"),
    (19, 'GridSample <mode = "bilinear"> (x, x)', "GridSample(x, x) mode=linear"),
    (19, 'GridSample <mode = "bicubic"> (x, x)', "GridSample(x, x) mode=cubic"),
    (19, 'GridSample <mode = "nearest"> (x, x)', "GridSample(x, x) mode=nearest"),
    (5, "Selu <gamma = 2.0> (x)", "Selu(x) gamma=2 alpha=1.6732"),
    (6, "Add <broadcast = 1> (x, x)", "Add(x, x) broadcast=1"),
    # Converters leave harmless old attributes on nodes of later opsets.
    (13, "Add <broadcast = 1> (x, x)", "Add(x, x) broadcast=1"),
    (13, "Softmax <consumed_inputs = [0]> (x)", "Softmax(x) consumed_inputs=0"),
    (
        15,
        "BatchNormalization <is_test = 1, spatial = 1> (x, x, x, x, x)",
        "BatchNormalization(x, x, x, x, x) is_test=1 spatial=1",
    ),
    (
        10,
        'Resize <nearest_mode = "ceil"> (x, x)',
        f"Resize(x, -, x) nearest_mode=ceil {ASYMMETRIC}",
    ),
]


@pytest.mark.parametrize(("opset", "old", "new"), MOVED + CHANGED)
def test_upgrades(opset, old, new):
    assert nodes(graph_of(f"y = {old}", opset)) == [f"y = {new}", "return y"]


@pytest.mark.parametrize(("opset", "old"), [row[:2] for row in MOVED])
def test_an_attribute_that_became_an_input_is_not_ignored(opset, old):
    assert f"since opset {opset + 1}" in refusal(graph_of(f"y = {old}", opset + 1), INVALID)


def test_old_numbers_and_masks_take_the_type_of_the_data():
    assert nodes(graph_of("y = Clip <max = 6.0> (x)", 10))[:2] == [
        "_ = CastLike(float32<scalar>[6], x)",
        "y = Clip(x, -, _)",
    ]
    assert nodes(graph_of("y = Pad <pads = [1, 1], value = 2.0> (x)", 10))[:2] == [
        "_ = CastLike(float32<scalar>[2], x)",
        "y = Pad(x, int64<2>[1 1], _)",
    ]
    assert nodes(graph_of("y, m = Dropout(x)", 9))[:2] == [
        "y, _ = Dropout(x)",
        "m = CastLike(_, x)",
    ]


@pytest.mark.parametrize(
    ("opset", "text", "words"),
    [
        (6, "y = Mul <broadcast = 1, axis = 1> (x, x)", "Mul (ai.onnx, before opset 7)"),
        (6, "y = PRelu(x, x)", "PRelu (ai.onnx, before opset 7)"),
        (6, "y = BatchNormalization(x, x, x, x, x)", "in training mode"),
        (9, "y, a, b, c, d = BatchNormalization(x, x, x, x, x)", "in training mode"),
        (5, 'y = Cast <to = "FLOAT"> (x)', "Cast (ai.onnx, before opset 6)"),
        (5, "y = Tile(x, x, x)", "Tile (ai.onnx, before opset 6)"),
        (1, "y = Pad <paddings = [1, 1]> (x)", "Pad (ai.onnx, before opset 2)"),
        (1, "y = LpPool <p = 1.5> (x)", "LpPool (ai.onnx, before opset 2)"),
        (6, "y = Upsample <width_scale = 2.0> (x)", "Upsample (ai.onnx, before opset 7)"),
    ],
)
def test_refuses_old_meanings_by_name(opset, text, words):
    assert words in refusal(graph_of(text, opset), UNSUPPORTED)


STATISTICS = "m = ReduceMean <axes = [0], keepdims = 0> (x) v = Abs(m) "
PAIR = "s = Constant <value = float[2] {2, -3}> () "
SCALES = "s = Constant <value = float[4] {1, 1, 0.6, 1.7}> () "
GRID = "g = Constant <value = float[2, 1, 1, 2] {0.3, -0.2, 0.9, 0.1}> () "


@pytest.mark.parametrize(
    ("opset", "dtype", "text"),
    [
        (10, "float", SCALES + "y = Resize(x, s)"),
        (10, "float", SCALES + 'y = Resize <mode = "linear"> (x, s)'),
        (7, "float", "y = Upsample <scales = [1.0, 1.0, 1.5, 2.7]> (x)"),
        (7, "float", 'y = Upsample <scales = [1.0, 1.0, 1.5, 2.7], mode = "linear"> (x)'),
        (7, "float", STATISTICS + "y = BatchNormalization <spatial = 0> (x, m, v, v, v)"),
        (18, "float", PAIR + "y = GroupNormalization <num_groups = 2> (x, s, s)"),
        (16, "float", GRID + 'y = GridSample <mode = "bicubic"> (x, g)'),
        (10, "float16", "y = Clip <min = -0.3, max = 3.4e38> (x)"),
        (10, "double", "y = Pad <pads = [0, 1, 0, 0, 0, 0, 2, -1], value = 0.25> (x)"),
        (11, "float", "y = LogSoftmax(x)"),
        (11, "float", "y = Hardmax <axis = 2> (x)"),
        (7, "float", "z, y = Split <axis = 1> (x)"),
    ],
)
def test_an_old_form_computes_what_onnxruntime_does(tmp_path, opset, dtype, text):
    model = graph_of(text, opset, f"{dtype}[2, 4, 5, 7] x", f"{dtype}[] y").SerializeToString()
    x = np.random.default_rng(0).normal(size=(2, 4, 5, 7)).astype({"float": "f"}.get(dtype, dtype))
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"x": x})
    (tmp_path / "model.onnx").write_bytes(model)
    np.save(tmp_path / "x.npy", x)
    files = [tmp_path / "model.onnx", tmp_path / "x.npy"]
    subprocess.run(["./pipit", "run", *files, "--device=cpu", "--output-dir", tmp_path], check=True)
    result = np.load(tmp_path / "output_0.npy")
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5, strict=True)
