"""Models and inputs that pipit must refuse, naming the cause."""

import numpy as np
import pytest
from builder import Builder, Case, floats, ints
from quantized_cases import four_bits


@pytest.fixture
def refusal(check, tmp_path):
    def run(g, outputs, statuses=("failed",)):
        (verdict,) = check([Case("refused", g.model(outputs), [(g.feed, [])]).save(tmp_path)])
        assert verdict["status"] in statuses, verdict
        return verdict["message"]

    return run


def test_unsupported_operators_are_listed_at_once(refusal):
    g = Builder("unsupported", 17)
    x = g.op("Det", g.new([2, 2]), name="determinant")
    y = g.op("acme.Frobnicate", g.op("Relu", x), name="custom")
    branch = g.subgraph(lambda: [g.op("Optional", y, name="maybe")])
    other = g.subgraph(lambda: [y])
    z = g.op("If", g.new([], "bool"), then_branch=branch, else_branch=other)
    message = refusal(g, z, ["refused"])
    for word in ["Det", "determinant", "17", "Frobnicate", "acme", "custom", "Optional"]:
        assert word in message
    assert "Relu" not in message


@pytest.mark.parametrize("index", [37, -41])
@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    "operator", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"]
)
def test_an_index_out_of_range_names_the_node(refusal, operator, constant, index):
    g = Builder("index")
    indices = ints([[0], [index]] if operator.endswith("ND") else [0, index])
    inputs = [g.op("Relu", g.new([3])), indices if constant else g.input(indices)]
    updates = g.new([2]) if operator.startswith("Scatter") else None
    message = refusal(g, g.op("Neg", g.op(operator, *inputs, updates, name="lookup")))
    assert "lookup" in message and str(index) in message


def test_a_node_inside_a_loop_is_named(refusal):
    g = Builder("loop")
    x = g.new([3])
    body = g.subgraph(
        lambda i, going: [going, g.op("Gather", x, i, name="lookup")], ("int64", []), ("bool", [])
    )
    assert "lookup" in refusal(g, g.op("Loop", ints(4), np.array(True), body=body))


def test_sequences_stay_inside_the_graph(refusal):
    g = Builder("sequence")
    items = g.op("SequenceConstruct", g.new([2]))
    assert f"the type sequence at output '{items}'" in refusal(g, items, ["refused"])
    assert "input 0 must not be a sequence" in refusal(g, g.op("Neg", items))


@pytest.mark.parametrize(
    ("operator", "position", "words"),
    [
        ("SequenceAt", ints(2), "position 2 is out of range for a sequence of 2"),
        ("SequenceErase", ints(-3), "position -3 is out of range"),
        ("SequenceInsert", ints([1]), "float32 and int64"),
    ],
)
def test_what_does_not_fit_a_sequence(refusal, operator, position, words):
    g = Builder("position")
    y = g.op(operator, g.op("SplitToSequence", g.new([2])), position, name="culprit")
    message = refusal(g, y if operator == "SequenceAt" else g.op("SequenceLength", y))
    assert "culprit" in message and words in message


def test_scanned_inputs_need_one_length(refusal):
    g = Builder("scan")
    body = g.subgraph(lambda a, b: [g.op("Add", a, b)], *[("float32", [])] * 2)
    y = g.op("Scan", g.new([2]), g.new([3]), body=body, num_scan_inputs=2, name="culprit")
    message = refusal(g, y)
    assert "culprit" in message and "differ in length" in message


@pytest.mark.parametrize("operator", ["Relu", "Identity"])
def test_many_axes_are_only_for_reshape_and_transpose(refusal, operator):
    g = Builder("axes")
    y = g.op(operator, g.op("Reshape", g.new([512]), ints([2] * 9)))
    user = operator if operator == "Relu" else y
    assert f"{user} has a tensor of 9 axes; the limit is 8" in refusal(g, y, ["refused"])


def bytes_of(*shape):
    return np.zeros(shape, np.uint8)


HEADS, STEPS = [1, 2, 3, 4], [[2, 1, 3], [1, 4, 3], [1, 4, 4]]
LEVELS = [bytes_of(1, 1, 3), floats(1), bytes_of()]
N_BITS, BITS = "com.microsoft.MatMulNBits", {"N": 2, "K": 32, "block_size": 32}
TOKENS, TWO_HEADS = [1, 3, 16], {"num_heads": 2}
GROUPED = "com.microsoft.GroupQueryAttention"
GROUPS = {"num_heads": 2, "kv_num_heads": 2}


def prompt(last_key, total):
    return [*[TOKENS] * 3, *[[1, 2, 0, 8]] * 2, np.int32([last_key]), np.int32([total])]


# An input is an array, the shape of a float32 one, or None if it is absent.
@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "words"),
    [
        ("ReduceSum", [[2, 3], ints([2])], {}, "axis 2 is out of range"),
        ("ArgMax", [[0, 3]], {}, "no element to choose"),
        ("TopK", [[3], ints([4])], {}, "k is 4"),
        ("BatchNormalization", [[1, 2], *[[2]] * 4], {"training_mode": 1}, "training mode"),
        ("InstanceNormalization", [[1, 2, 3], [3], [3]], {}, "has 2 channels"),
        ("GroupNormalization", [[1, 3, 2], [3], [3]], {"num_groups": 2}, "into 2 groups"),
        ("LayerNormalization", [[3], [2, 3]], {}, "does not broadcast"),
        ("MaxPool", [HEADS], {"kernel_shape": [2]}, "kernel_shape has 1 values"),
        ("Resize", [[2]], {}, "either scales or sizes"),
        ("Resize", [[2], floats([]), floats([np.nan])], {}, "scales holds nan"),
        ("Resize", [[0], floats([]), floats([]), ints([2])], {}, "an axis of size 0"),
        ("Resize", [[2], floats([]), floats([1e10])], {}, "too much work"),
        ("GridSample", [HEADS, [1, 2, 2, 3]], {}, "the grid 1x2x2x3"),
        ("Compress", [[1], np.array([False, True])], {}, "index 1 is out of range"),
        ("Compress", [[2], np.array([[True], [True]])], {}, "has 2 axes"),
        ("NonMaxSuppression", [[1, 3, 4], [1, 1, 2]], {}, "scores 1x1x2"),
        ("Einsum", [[2]], {}, "'equation' is missing"),
        ("Einsum", [[2, 3]], {"equation": "i"}, "does not fit operand 0"),
        ("Einsum", [[2], [2]], {"equation": "i"}, "fewer than 2 operands"),
        ("Einsum", [[2]], {"equation": "i,j"}, "left over"),
        ("Einsum", [[2], [3]], {"equation": "i,i"}, "differs from others"),
        ("Einsum", [[2]], {"equation": "i->ii"}, "repeated"),
        ("Einsum", [[2]], {"equation": "i?"}, "stray character"),
        ("Einsum", [[2] * 5] * 2, {"equation": "abcde,fghij"}, "more than 8 axes"),
        ("Attention", [[1, 2, 6]] * 3, {"q_num_heads": 4}, "q_num_heads is 4"),
        ("Attention", [[1, 3, 3, 4], HEADS, HEADS], {}, "do not fit each other"),
        ("Attention", [HEADS, HEADS, HEADS, [2, 1, 3, 3]], {}, "the mask 2x1x3x3"),
        ("Attention", [HEADS, HEADS, HEADS, [3, 3], HEADS], {}, "must come together"),
        ("Attention", [HEADS] * 3, {"left_window_size": -2}, "window size"),
        # The values are cast after the counts have failed, which leaves them with no heads.
        ("Attention", [HEADS, HEADS, np.zeros(HEADS), *[None] * 3, ints([3, 3])], {}, "reshaped"),
        ("Gemm", [[], [2, 2]], {}, "at least 1 axis"),
        (
            "ScatterND",
            [np.array([True]), ints([[0]]), np.array([True])],
            {"reduction": "mean"},
            "not bool",
        ),
        ("QuantizeLinear", [[2], []], {"precision": 16}, "precision must be"),
        ("RotaryEmbedding", [HEADS, [1, 3, 5], [1, 3, 5]], {}, "the caches give 1x3x5"),
        ("RotaryEmbedding", [HEADS, [1], [1]], {"rotary_embedding_dim": 3}, "cannot rotate 3"),
        ("GRU", STEPS, {}, "W is float32 1x4x3, not float32 1x12x3"),
        ("RNN", STEPS, {"hidden_size": 5}, "hidden_size"),
        ("RNN", STEPS, {"activations": ["Cosine"]}, "'Cosine'"),
        ("RNN", STEPS, {"direction": "sideways"}, "'sideways'"),
        ("QuantizeLinear", [[2, 3], [2]], {}, "does not fit axis 1"),
        ("QuantizeLinear", [[2, 5], [2, 2]], {"block_size": 2}, "shape 2x3, not 2x2"),
        ("QuantizeLinear", [[2], []], {"output_dtype": 22}, "int4"),
        ("MatMulInteger", [bytes_of(2, 2), [2, 2]], {}, "int8 or uint8"),
        ("com.microsoft.QLinearAdd", [bytes_of(2), floats(1)], {}, "B must be uint8"),
        ("com.microsoft.QLinearSigmoid", [bytes_of(2), floats([1, 2])], {}, "one number"),
        (
            "MatMulInteger",
            [bytes_of(2, 2), bytes_of(2, 2), bytes_of(), bytes_of(3)],
            {},
            "does not fit",
        ),
        ("QLinearConv", [*LEVELS, *LEVELS, *LEVELS[1:], ints([1, 2])], {}, "bias must be int32"),
        (N_BITS, [[1, 32], bytes_of(2, 1, 16), [2]], BITS | {"block_size": 24}, "power of two"),
        (
            "com.microsoft.QAttention",
            [bytes_of(1), bytes_of(1), [1], [], []],
            {"past_present_share_buffer": 1},
            "share_buffer",
        ),
        (N_BITS, [[1, 32], bytes_of(2, 1, 8), [2]], BITS, "B must hold 2 x 16"),
        (N_BITS, [[1, 32], bytes_of(2, 1, 16), [3]], BITS, "scales must hold 2 x 1"),
        (N_BITS, [[1, 32], bytes_of(2, 1, 16), [2], bytes_of(4)], BITS, "zero points must hold"),
        (N_BITS, [[1, 32], bytes_of(2, 1, 16), [2]], BITS | {"bits": 3}, "bits is 3"),
        (N_BITS, [[1, 32], bytes_of(2, 1, 16), [2]], BITS | {"weight_prepacked": 1}, "prepacked"),
        (
            "com.microsoft.GatherBlockQuantized",
            [bytes_of(4, 16), ints([0]), [4, 3]],
            {"block_size": 16},
            "shape 4x2, not 4x3",
        ),
        ("com.microsoft.FusedGemm", [[2, 2]] * 2, {"activation": "Cosine"}, "'Cosine'"),
        ("com.microsoft.Attention", [TOKENS, [16, 20]], TWO_HEADS, "does not split into Q, K"),
        ("com.microsoft.Attention", [TOKENS, [16, 15]], TWO_HEADS, "num_heads is 2"),
        ("com.microsoft.Attention", [TOKENS, [16, 6], [6], ints([[1, 1]])], TWO_HEADS, "mask 1x2"),
        ("com.microsoft.MultiHeadAttention", [TOKENS] * 2, TWO_HEADS, "is not packed"),
        ("com.microsoft.MultiHeadAttention", [TOKENS] * 10, TWO_HEADS, "cache_indirection"),
        (GROUPED, prompt(3, 3), GROUPS, "index 3 is out of range"),
        (GROUPED, prompt(2, 9), GROUPS, "total_sequence_length is 9"),
        (GROUPED, prompt(2, 3), GROUPS | {"do_rotary": 1}, "needs cos_cache"),
        (GROUPED, prompt(2, 3), GROUPS | {"k_quant_type": "PER_TENSOR"}, "k_quant_type"),
        (GROUPED, prompt(2, 3), GROUPS | {"v_quant_type": "PER_TENSOR"}, "v_quant_type"),
        (GROUPED, prompt(2, 3), GROUPS | {"sliding_window_cache": 1}, "sliding_window_cache"),
        ("RoiAlign", [HEADS, [1, 5], ints([0])], {}, "the boxes 1x5"),
        ("RoiAlign", [HEADS, [1, 4], ints([1])], {}, "index 1 is out of range"),
        ("Col2Im", [[1, 4, 5], ints([3, 3]), ints([2, 2])], {}, "a multiple of 4 x 4"),
        ("DeformConv", [HEADS, [1, 2, 2, 2], HEADS], {}, "offset is 1x2x3x4, not 1x8x2x3"),
        ("AffineGrid", [[1, 2, 3], ints([1, 1, 2])], {}, "size must have 4 values"),
        ("MaxUnpool", [[1, 1, 1], ints([[[2]]])], {"kernel_shape": [2]}, "index 2 is out of"),
        ("ReverseSequence", [[2, 1], ints([3])], {}, "out of range"),
        ("DFT", [[1, 8, 3]], {}, "size 1 or 2"),
        ("DFT", [[1, 8, 2]], {"onesided": 1}, "needs a real signal"),
        ("STFT", [[1, 8, 1], ints(2), [9]], {}, "frames of 9 samples"),
        ("MelWeightMatrix", [*map(ints, [4, 16, 100]), floats(0), floats(900)], {}, "half the"),
        ("BitCast", [[2]], {"to": 7}, "float32 and int64 differ in size"),
        ("SwiGLU", [[2], [1]], {}, "2 and 1 differ"),
        ("TensorScatter", [[1, 2, 1], [1, 2, 1], ints([1])], {}, "index 2 is out of range"),
        ("GroupedMatMul", [[1, 2], [3, 2, 2], ints([[3]])], {}, "index 3 is out of range"),
        ("CausalConvWithState", [[1, 2, 3], [2, 1, 3], [2], [1, 2, 1]], {}, "not 1x2x2"),
    ],
)
def test_operands_that_do_not_fit(refusal, operator, inputs, attributes, words):
    g = Builder("operands")
    inputs = [
        None if x is None else g.new(x) if isinstance(x, list) else g.input(x) for x in inputs
    ]
    y = g.op(operator, *inputs, name="culprit", **attributes)
    message = refusal(g, y, ["failed", "refused"])
    assert "culprit" in message and words in message


def test_a_shape_that_takes_too_much_work_is_refused(refusal):
    g = Builder("work")
    ones = g.op("Expand", floats([1]), ints([5000, 5000]))
    size = g.op("Cast", g.op("ReduceMin", g.op("MatMul", ones, ones), keepdims=0), to=7)
    y = g.op("Expand", g.new([1]), g.op("Reshape", size, ints([1])))
    assert "too much work: the limit is 16777216" in refusal(g, y, ["refused"])


def test_four_bit_levels_are_not_taken_for_bytes(refusal):
    g = Builder("four")
    y = g.op("QuantizeLinear", g.new([2]), floats(1), four_bits(g, [], 1), name="culprit")
    message = refusal(g, y, ["refused"])
    assert "culprit" in message and "int4" in message


def test_a_huge_range_is_refused(refusal):
    g = Builder("range")
    y = g.op("Range", ints(0), ints(1 << 30), ints(1))
    assert "too much work" in refusal(g, y, ["refused"])


def test_too_many_tensors_are_refused(refusal):
    g = Builder("sum")
    x = g.new([1])
    for _ in range(3):
        x = g.op("Sum", *[x] * 200000)
    assert "too many tensors: the limit is 500000" in refusal(g, x, ["refused"])
