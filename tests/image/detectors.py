"""Detectors whose outputs are given, and each family's decoding in NumPy."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def save_detector(folder, outputs, shape=(1, 3, 64, 96), metadata=None, inputs=(), declared=True):
    """`inputs` are more of them, each a name and a shape."""
    ports = [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, shape)]
    ports += [helper.make_tensor_value_info(n, onnx.TensorProto.INT64, s) for n, s in inputs]
    arrays = {
        name: np.float32(values) if isinstance(values, list) else values
        for name, values in outputs.items()
    }
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array))
        for name, array in arrays.items()
    ]
    results = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape if declared else None
        )
        for name, array in arrays.items()
    ]
    graph = helper.make_graph(nodes, "detector", ports, results)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)])
    helper.set_model_props(model, metadata or {})
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def grid_cells(width=96, height=64):
    """The column, the row and the stride of each."""
    strides = 8, 16, 32
    return np.array(
        [(x, y, s) for s in strides for y in range(height // s) for x in range(width // s)]
    )


def seeded_anchors(count, scores, box=(96, 64, 60, 40)):
    random = np.random.default_rng(count + scores)
    return np.float32(
        np.hstack([random.random((count, 4)) * box, random.random((count, scores)) ** 2])
    )


def corners(boxes):
    return np.hstack([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2])


def overlap(a, b):
    both = np.prod((np.minimum(a[2:4], b[2:4]) - np.maximum(a[:2], b[:2])).clip(0))
    return both / (np.prod(a[2:4] - a[:2]) + np.prod(b[2:4] - b[:2]) - both)


def choose(boxes, scores, min_score, iou, across_classes=False):
    """Rows of corners, a score and a class."""
    rows = np.column_stack([boxes, scores.max(1), scores.argmax(1)])
    kept = []
    for row in sorted(rows[rows[:, 4] > min_score], key=lambda row: -row[4]):
        rivals = (other for other in kept if across_classes or other[5] == row[5])
        if all(overlap(row, other) <= iou for other in rivals):
            kept.append(row)
    return np.array(kept)


def in_photo(rows, size, margins=(0, 0), ratios=(1, 1)):
    rows[:, :4] = ((rows[:, :4] - np.tile(margins, 2)) / np.tile(ratios, 2)).clip(0, size * 2)
    return rows[(rows[:, 2:4] > rows[:, :2]).all(1)]


def yolov5(table, size, min_score=0.25, iou=0.45):
    ratio = min(96 / size[0], 64 / size[1])
    rows = choose(corners(table), table[:, 4:5] * table[:, 5:], min_score, iou)
    return in_photo(rows, size, ((96, 64) - np.multiply(size, ratio)) / 2, (ratio, ratio))


def yolov8(table, size, min_score=0.25, iou=0.7):
    resized = np.round(np.multiply(size, min(96 / size[0], 64 / size[1])))
    rows = choose(corners(table), table[:, 4:], min_score, iou)
    return in_photo(rows, size, ((96, 64) - resized) // 2, resized / size)


def yolox(table, size, min_score=0.3, iou=0.45):
    cells, ratio = grid_cells(), min(96 / size[0], 64 / size[1])
    boxes = np.hstack([table[:, :2] + cells[:, :2], np.exp(table[:, 2:4])]) * cells[:, 2:]
    rows = choose(corners(boxes), table[:, 4:5] * table[:, 5:], min_score, iou, True)
    return in_photo(rows, size, ratios=(ratio, ratio))
