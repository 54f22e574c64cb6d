"""Sequences inside a graph, and Scan."""

import numpy as np
import onnx
from builder import ALL_TYPES, Family, floats, ints, onnx_type
from control_cases import COUNTER, GOING, choose, total
from onnx import helper

family = Family("sequence")
TRUE = np.array(True)


def loop_body(g, body, *others):
    """A body that carries a sequence of floats, and then tensors of the given types and sizes."""
    graph = g.subgraph(body, COUNTER, GOING, ("float32", None), *others)
    name = graph.input[2].name
    graph.input[2].CopyFrom(
        helper.make_tensor_sequence_value_info(name, onnx.TensorProto.FLOAT, None)
    )
    return graph


def joined(g, sequence, axis=0):
    return g.op("ConcatFromSequence", sequence, axis=axis)


@family.recipe(9)
def split_and_pick(g):
    """As PyTorch exports unbind, chunk and split."""
    g.since(11)
    shape = g.sizes(g.randint(1, 3), 3, 7)
    axis = g.randrange(len(shape))
    x = g.new(shape, g.choice(ALL_TYPES))
    sizes = [None, ints(2), ints([1, 0, shape[axis] - 1])][g.number % 3]
    keepdims = g.number // 3 % 2 if sizes is None else None
    sizes = None if sizes is None else g.either(sizes)
    parts = g.op("SplitToSequence", x, sizes, axis=g.spelled(axis, len(shape)), keepdims=keepdims)
    picked = [g.op("SequenceAt", parts, g.either(ints(place))) for place in (0, 1, -1)]
    return [*picked, g.op("SequenceLength", parts)]


@family.recipe(6)
def edit_and_join(g):
    g.since(11)
    dtype, new_axis = g.choice(["float32", "int64"]), g.number % 2
    items = [g.new([2, 3 if new_axis else g.randint(1, 4)], dtype) for _ in range(6)]
    if g.number < 2:
        sequence, length = g.op("SequenceEmpty", dtype=onnx_type(dtype)), 0
    else:
        sequence, length = g.op("SequenceConstruct", items.pop(), items.pop()), 2
    for item in items:
        place = g.maybe(ints(g.randint(-length, length)))
        sequence, length = g.op("SequenceInsert", sequence, item, place), length + 1
    for _ in range(2):
        place = g.maybe(ints(g.randrange(-length, length)))
        sequence, length = g.op("SequenceErase", sequence, place), length - 1
    return g.op("ConcatFromSequence", sequence, axis=g.choice([1, -1]), new_axis=new_axis)


@family.recipe(1)
def appended_to_twice(g):
    a, b = g.new([2]), g.new([3])
    start = g.op("SequenceConstruct", a, b, a)
    return [joined(g, g.op("SequenceInsert", start, item)) for item in (a, b)] + [joined(g, start)]


@family.recipe(1)
def outlives_a_computed_size(g):
    """Many uneven items pass from one plan to the next, and are edited there."""
    x = g.new([3, 41])
    g.later_feeds = [[g.array([3, 41])], [g.array([3, 41], high=0)]]
    parts = g.op("SplitToSequence", g.op("Tanh", x), ints(2), axis=1)
    places = g.op("Transpose", g.op("NonZero", g.op("Relu", g.op("Gather", x, ints([0]), axis=1))))
    column = g.op("Add", g.op("SequenceAt", parts, ints(-1)), total(g, g.op("GatherND", x, places)))
    parts = g.op("SequenceInsert", g.op("SequenceErase", parts, ints(3)), column, ints(7))
    count = g.op("Size", g.op("NonZero", g.op("Relu", column)))
    return [joined(g, parts, 1), g.op("SequenceAt", parts, count)]


@family.recipe(2)
def computed_position(g):
    """The items have one shape, or several."""
    x = g.new([7, 3])
    g.later_feeds = [[g.array([7, 3])] for _ in range(3)]
    parts = g.op("SplitToSequence", x, ints(1 + g.number))
    return g.op("SequenceAt", parts, g.op("ArgMax", g.op("Gather", x, ints(0)), keepdims=0))


@family.recipe(2)
def through_an_if(g):
    g.since(16)
    x = g.input(floats([1, 2]))
    g.later_feeds = [[floats([-3, 1])], [floats([4, 5])]]
    given = g.op("SequenceConstruct", x, g.op("Neg", x))
    condition = g.op("Greater", total(g, x), floats(0)) if g.number else g.weight(TRUE)
    parts, y = choose(
        g,
        condition,
        lambda: [g.op("SequenceInsert", given, g.op("Concat", x, x, axis=0)), x],
        lambda: [given, g.op("SequenceAt", given, ints(1))],
        outputs=2,
    )
    return [joined(g, parts), y]


@family.recipe(3)
def appended_in_a_loop(g):
    """The trips follow from a shape, an input or the data."""
    g.since(16)
    x = g.input(g.array([4, 3], low=1), ["n", 3])
    g.later_feeds = [[g.array([6, 3], low=1)]]
    parts = g.op("SplitToSequence", x, keepdims=0)
    trips = g.op("SequenceLength", parts)
    if g.number == 1:
        trips = g.input(ints(3))
        g.later_feeds[0].append(ints(1))

    def body(i, going, results, state):
        state = g.op("Add", state, g.op("SequenceAt", parts, i))
        if g.number == 2:
            going = g.op("Less", total(g, state), floats(10))
        return [going, g.op("SequenceInsert", results, state), state, g.op("Neg", state)]

    graph = loop_body(g, body, ("float32", [3]))
    start = [g.op("SequenceEmpty"), floats([0, 0, 0])]
    results, last, history = g.op("Loop", trips, TRUE, *start, body=graph, outputs=3)
    return [g.op("ConcatFromSequence", results, axis=1, new_axis=1), last, history]


@family.recipe(1)
def loop_of_no_trips(g):
    x = g.new([2])
    graph = loop_body(g, lambda i, going, items: [going, g.op("SequenceInsert", items, x)])
    return joined(g, g.op("Loop", ints(0), TRUE, g.op("SequenceConstruct", x), body=graph))


@family.recipe(1)
def items_of_computed_sizes(g):
    x = g.new([3, 5])
    g.later_feeds = [[g.array([3, 5])], [g.array([3, 5], high=0)]]

    def body(i, going, kept):
        row = g.op("Gather", x, i)
        positive = g.op("Compress", row, g.op("Greater", row, floats(0)))
        return [going, g.op("SequenceInsert", kept, positive, ints(0))]

    return joined(g, g.op("Loop", ints(3), TRUE, g.op("SequenceEmpty"), body=loop_body(g, body)))


@family.recipe(1)
def nested_loops(g):
    x = g.new([2])

    def outer(i, going, items):
        def inner(j, going, items):
            scale = g.op("Cast", g.op("Sub", i, j), to=onnx.TensorProto.FLOAT)
            return [going, g.op("SequenceInsert", items, g.op("Mul", x, scale))]

        return [going, g.op("Loop", i, TRUE, items, body=loop_body(g, inner))]

    return joined(g, g.op("Loop", ints(4), None, g.op("SequenceEmpty"), body=loop_body(g, outer)))


def scan_body(g, w):
    def body(state, a, b):
        state = g.op("Tanh", g.op("Add", g.op("Mul", state, w), g.op("Sub", a, b)))
        return [state, g.op("Neg", state), g.op("Mul", a, b)]

    return g.subgraph(body, *[("float32", [2, 3])] * 3)


@family.recipe(6)
def scan(g):
    g.since(9)
    axes, length = g.sizes(2, 0, 2 * (g.number > 0)), g.randint(1, 5)
    scanned = [g.new([*[2, 3][:axis], length, *[2, 3][axis:]]) for axis in axes]
    attributes = {
        "scan_input_axes": [g.spelled(axis, 3) for axis in axes],
        "scan_input_directions": g.sizes(2, 0, 1),
        "scan_output_axes": [g.spelled(axis, 3) for axis in g.sizes(2, 0, 2)],
        "scan_output_directions": g.sizes(2, 0, 1),
    }
    body = scan_body(g, g.op("Sin", g.new([3])))
    attributes = attributes if g.number else {}
    return g.op(
        "Scan", g.new([2, 3]), *scanned, body=body, num_scan_inputs=2, outputs=3, **attributes
    )


@family.recipe(1)
def scan_of_a_batch(g):
    g.opset = 8
    inputs = [None, g.new([4, 2, 3]), g.new([4, 5, 2, 3]), g.new([4, 5, 2, 3])]
    body = scan_body(g, g.new([3]))
    return g.op("Scan", *inputs, body=body, num_scan_inputs=2, directions=[0, 1], outputs=3)
