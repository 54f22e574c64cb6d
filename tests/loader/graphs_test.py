"""Order, scopes, attributes, functions, refusals and limits."""

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from tests.loader.loading import INVALID, UNSUPPORTED, describe, field, graph_of, nodes, refusal


def function(text, opset=27):
    return f'<domain: "local", opset_import: ["" : {opset}, "local" : 1]> {text}'


def branches(then, otherwise):
    return f"<then_branch = t () => {then}, else_branch = e () => {otherwise}>"


def test_sorts_nodes_and_keeps_an_order_that_works():
    ordered = ["a = Neg(x)", "b = Abs(x)", "y = Add(b, a)"]
    assert nodes(graph_of(" ".join(ordered)))[:3] == ordered
    assert nodes(graph_of(" ".join(ordered[::-1])))[:3] == ["b = Abs(x)", "a = Neg(x)", ordered[2]]


def test_sorts_a_long_chain_given_backwards():
    chain = [f"v{i + 1} = Neg(v{i})" for i in range(50_000)]
    model = graph_of(" ".join(chain[::-1]), inputs="float v0", outputs="float v50000")
    assert nodes(model)[:-1] == chain


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y = Relu(y)", "cycle: 'y'"),
        ("a = Add(x, y) y = Relu(a)", "cycle"),
        ("y = If(x) " + branches("(y) {}", "(x) {}"), "cycle: 'y'"),
        ("y = Relu(z)", "node 'y' (Relu): 'z' is not an input"),
        ("z = Relu(x)", "outputs: 'y' is not an input"),
        ("y = Relu(x) y = Neg(x)", "'y' is defined twice"),
        ("x = Relu(x)", "'x' is defined twice"),
        ("z = If(x) " + branches("(y) { y = Neg(x) }", "(x) {}"), "'y' is not an input"),
        ("y = If(x) " + branches("(a) { a = Neg(x) }", "(a) {}"), "'a' is not an input"),
        ("y = If(x) " + branches("(x, x) {}", "(x) {}"), "each branch needs"),
        ("y = If(x) <then_branch = t () => (x) {}>", "else_branch"),
        ("y = Loop(x, x, x)", "needs a body"),
        ("y = Loop(x, x, x) <body = b (i, c) => (c, i) {}>", "needs 3 inputs and 2 outputs"),
        ("y = Relu(x) <body = b () => (x) {}>", "cannot have a subgraph"),
        ("y = MatMul(x, x, x)", "at most 2 inputs"),
        ("y = Conv(x, x, x, x)", "at most 3 inputs"),
        ("y = Elu <alpha = 2> (x)", "'alpha' must hold floats, not integers"),
        ("y = Softmax <axis = [0, 1]> (x)", "'axis' must be one value, not 2"),
        ("y = Softmax <axis = 0, axis = 1> (x)", "'axis' is given twice"),
        ("y = Add <axis = 0> (x, x)", "since opset 7, it has no attribute 'axis'"),
        ("y = Constant <value_int = 1, value_float = 1.0> ()", "one attribute"),
        ("y = Constant <value_int = 1.0> ()", "'value_int' does not hold"),
        ("y = Elu <alpha: float = @a> (x)", "outside any function"),
    ],
)
def test_refuses_a_broken_graph(text, words):
    assert words in refusal(graph_of(text), INVALID)


def test_absent_inputs_and_outputs_are_dropped_only_at_the_end():
    model = graph_of('a = Clip(x, "", x) b = Clip(a, "", "") y, "" = Dropout(b) c, "" = Split(x)')
    expected = ["a = Clip(x, -, x)", "b = Clip(a)", "y = Dropout(b)", "c, - = Split(x)"]
    assert nodes(model)[:-1] == expected


@pytest.mark.parametrize(
    ("attribute", "constant"),
    [
        ("value = int32[2, 1] {4, 5}", "int32<2x1>[4 5]"),
        ("value_int = -3", "int64<scalar>[-3]"),
        ("value_ints = [7]", "int64<1>[7]"),
        ("value_float = 0.5", "float32<scalar>[0.5]"),
        ("value_floats = [1.0, 2.0]", "float32<2>[1 2]"),
    ],
)
def test_a_constant_node_becomes_a_constant(attribute, constant):
    assert nodes(graph_of(f"y = Constant <{attribute}> ()")) == [f"return {constant}"]


def test_reads_each_kind_of_attribute():
    text = 'y = LSTM <hidden_size = -2, clip = 0.5, direction = "reverse", __ints = [1, 2],'
    text += 'activation_alpha = [1.5, 2.5], activations = ["Tanh", "Relu"], __note = 1> (x, x, x)'
    model = graph_of(text)
    model.graph.node[0].attribute.add(name="layout", type=AttributeProto.INT)
    model.graph.node[0].attribute.add(name="__empty", type=AttributeProto.INTS)
    model.graph.node[0].attribute.add(name="__untyped", f=3)
    assert nodes(model)[0] == (
        "y = LSTM(x, x, x) hidden_size=-2 clip=0.5 direction=reverse __ints=1,2 "
        "activation_alpha=1.5,2.5 activations=Tanh,Relu __note=1 layout=0 __empty= __untyped=3"
    )


def test_refuses_an_attribute_that_control_flow_would_ignore():
    text = "y = If(x) <depth = 1, then_branch = t () => (x) {}, else_branch = e () => (x) {}>"
    assert "If (ai.onnx, opset 27) with 'depth'" in refusal(graph_of(text), UNSUPPORTED)


def test_refuses_an_attribute_of_a_kind_that_it_cannot_read():
    model = graph_of("y = Relu(x)")
    model.graph.node[0].attribute.add(name="tables", type=AttributeProto.TENSORS)
    assert "Relu with 'tables'" in refusal(model, UNSUPPORTED)


@pytest.mark.parametrize("shift", range(2))
def test_a_tensor_attribute_is_aligned_wherever_it_lies(shift):
    model = graph_of("y = ConstantOfShape(x)")
    model.producer_name = "p" * (1 + shift)
    value = numpy_helper.from_array(np.array([9], np.int64))
    model.graph.node[0].attribute.append(helper.make_attribute("value", value))
    assert nodes(model)[0] == "y = ConstantOfShape(x) value=int64<1>[9]"


def test_subgraphs_capture_at_any_depth_and_come_after_what_they_capture():
    inner = "r = If(c) " + branches("(t) { t = Add(late, own) }", "(t) { t = Mul(s, k) }")
    model = graph_of(f"""
        k = Constant <value_float = 2.0> ()
        y = Loop("", "", x) <body = b (i, c, s) => (c, r) {{ own = Add(late, x) {inner} }}>
        late = Neg(x)""")
    assert nodes(model) == [
        "late = Neg(x)",
        "y = Loop(-, -, x) captures late, x",
        "  own = Add(late, x)",
        "  r = If(c) captures late, own, s",
        "    t = Add(late, own)",
        "    return t",
        "    t = Mul(s, float32<scalar>[2])",
        "    return t",
        "  return c, r",
        "return y",
    ]
    assert "# 6 nodes, 1 weights, 4 bytes" in describe(model)


def test_an_inner_name_hides_an_outer_one():
    model = graph_of('y = Loop("", "", x) <body = b (i, c, x) => (c, y) { y = Neg(x) }>')
    assert nodes(model)[0] == "y = Loop(-, -, x)"


# ---- Functions


def test_inlines_nested_functions_with_references_and_defaults():
    functions = function("""Outer <a, b: float = 0.25> (p) => (q) {
        x = local.Inner <slope: float = @a> (p)
        q = local.Inner <slope: float = @b> (x) }""")
    functions += function("Inner <slope> (p) => (q) { q = Elu <alpha: float = @slope> (p) }")
    model = graph_of(
        "y = local.Outer <a = 3.0> (x) z = local.Outer <b = 4.0> (y)", 27, functions=functions
    )
    assert [line for line in nodes(model) if "Elu" in line] == [
        "x/q = Elu(x) alpha=3",
        "q/q = Elu(y/x) alpha=0.25",
        "x/q = Elu(y)",
        "q/q = Elu(z/x) alpha=4",
    ]
    assert "# 4 nodes, 0 weights, 0 bytes" in describe(model)


def test_a_function_has_its_own_opset_and_optional_operands():
    functions = function("F (p, low, high) => (q, r) { q = Clip(p, low, high) r = Softmax(p) }", 11)
    assert nodes(graph_of('"", y = local.F(x, "")', functions=functions)) == [
        "y/q = Clip(x)",
        "y/r = Softmax(x) axis=1 flatten=1",
        "y = Identity(y/r)",
        "return y",
    ]


def test_overloads_are_told_apart():
    functions = "".join(function(f"F (p) => (q) {{ q = {op}(p) }}") for op in ("Neg", "Abs"))
    model = graph_of("a = local.F(x) y = local.F(a)", functions=functions)
    assert "two definitions" in refusal(model, INVALID)
    model.functions[1].overload = model.graph.node[0].overload = "other"
    assert nodes(model)[0:3:2] == ["a/q = Abs(x)", "y/q = Neg(a)"]


def test_a_graph_passed_to_a_function_keeps_the_names_of_its_caller():
    text = "F <g> (p) => (q) { x = Abs(p) q = If(p) <then_branch: graph = @g, "
    functions = function(text + "else_branch = e () => (x) {}> }")
    model = graph_of("y = local.F <g = t () => (r) { r = Neg(x) }> (x)", functions=functions)
    assert nodes(model)[1:5] == [
        "y/q = If(x) captures x, y/x",
        "  y/r = Neg(x)",
        "  return y/r",
        "  return y/x",
    ]


@pytest.mark.parametrize(
    ("body", "call", "words"),
    [
        ("q = local.F(p)", "y = local.F(x)", "calls itself"),
        ("q = local.G(p)", "y = local.F(x)", "'F': function 'G': function 'F': it calls itself"),
        ("q = Add(p, x)", "y = local.F(x)", "'x' is not an input"),
        ("q = Neg(p)", "y = local.F(x, x)", "only 1 inputs"),
        ("q = Neg(p)", "y = local.F(y)", "cycle"),
        ("p = Neg(p)", "y = local.F(x)", "defined twice"),
    ],
)
def test_refuses_a_broken_function(body, call, words):
    functions = function(f"F (p) => (q) {{ {body} }}") + function("G (p) => (q) { q = local.F(p) }")
    assert words in refusal(graph_of(call, functions=functions), INVALID)


# ---- What is not supported


def test_lists_all_that_is_unsupported_at_once():
    model = graph_of(
        """a = Det(x) b = Det(a) c = com.microsoft.Novel(b) d = pipit.Copy(c)
        e = Scan <body = s (i) => (o) { o = Bernoulli(i) }> (d) f = Relu <sharpness = 2> (e)
        g = Cast <to = 17> (f) h = Constant <value_string = "a"> () y = local.F(g)""",
        opset=28,
        inputs="complex64 x, seq(float) s, optional(float) o, float[1,1,1,1,1,1,1,1,1] deep",
        functions=function("F (p) => (q) { q = RandomNormalLike(p) }", 22),
    )
    model.graph.node[0].name = "first"
    model.graph.sparse_initializer.add().values.name = "thin"
    assert refusal(model, UNSUPPORTED).split("does not support: ")[1].split("; ") == [
        "the type sparse tensor at weight 'thin'",
        "the type complex64 at input 'x'",
        "the type sequence at input 's'",
        "the type optional at input 'o'",
        "more than 8 axes at input 'deep'",
        "Det (ai.onnx, opset 28) at node 'first' and 1 more",
        "Novel (com.microsoft, opset 1) at node 'c'",
        "Copy (pipit, opset 0) at node 'd'",
        "Bernoulli (ai.onnx, opset 28) at node 'o'",
        "Scan (ai.onnx, opset 28) at node 'e'",
        "Relu (ai.onnx, opset 28) with 'sharpness' at node 'f'",
        "the type float8e4m3fn at node 'g'",
        "the type string at node 'h'",
        "RandomNormalLike (ai.onnx, opset 22) at node 'q'",
    ]


@pytest.mark.parametrize("op", ["pipit.Copy", "com.microsoft.Gelu"])
def test_an_operator_cannot_bring_its_domain_in_its_name(op):
    model = graph_of("y = Relu(x)")
    model.graph.node[0].op_type = op
    assert f"{op} (ai.onnx" in refusal(model, UNSUPPORTED)


def test_a_long_list_drops_the_places_before_the_operators():
    def unknown(count):
        return graph_of(" ".join(f"{'n' * 60}{i} = Op{i}(x)" for i in range(count)))

    assert refusal(unknown(64), UNSUPPORTED).endswith("Op63 (ai.onnx, opset 27)")
    assert refusal(unknown(500), UNSUPPORTED).endswith("; and more")


# ---- Limits


def with_graph(graph):
    return b"\x08\x0a" + field(7, graph) + field(8, b"\x10\x15")


def nested_ifs(depth):
    output = field(12, field(1, b"x"))
    graph = output
    for _ in range(depth):
        node = field(1, b"x") + field(2, b"y") + field(4, b"If")
        node += field(5, field(1, b"then_branch") + field(6, graph))
        node += field(5, field(1, b"else_branch") + field(6, output))
        graph = field(1, node) + output
    return with_graph(graph + field(11, field(1, b"x")))


def test_nesting_is_limited():
    assert "# 32 nodes, 0 weights, 0 bytes" in describe(nested_ifs(32))
    for depth in (33, 3000):
        assert "nested too deeply: the limit is 32" in refusal(nested_ifs(depth), UNSUPPORTED)


def doubling(levels, leaf="q = Neg(p)"):
    functions = function(f"F0 (p) => (q) {{ {leaf} }}")
    for i in range(levels):
        functions += function(f"F{i + 1} (p) => (q) {{ t = local.F{i}(p) q = local.F{i}(t) }}")
    return graph_of(f"y = local.F{levels}(x)", functions=functions)


def test_functions_that_double_are_limited():
    assert "# 1024 nodes, 0 weights, 0 bytes" in describe(doubling(10))
    assert "too many nodes: the limit is 250000" in refusal(doubling(30), UNSUPPORTED)
    model = doubling(30, "q = Constant <value_ints = [0]> ()")
    model.functions[0].node[0].attribute[0].ints.extend([0] * 100_000)
    assert "functions expand too far" in refusal(model, UNSUPPORTED)


def test_an_attribute_that_functions_repeat_is_limited():
    body = " ".join(f"q{i} = Constant <value: tensor = @v> ()" for i in range(1000))
    model = graph_of("y = local.F(x)", functions=function(f"F <v> (p) => (q0) {{ {body} }}"))
    value = TensorProto(dims=[100_000], data_type=TensorProto.INT8, int32_data=[0] * 100_000)
    model.graph.node[0].attribute.append(helper.make_attribute("v", value))
    assert "functions expand too far" in refusal(model, UNSUPPORTED)


def weights(count):
    empty = b"\x08\x00\x10\x01"
    return b"".join(field(5, empty + field(8, b"%x" % i)) for i in range(count))


PAST_A_LIMIT = {
    "too many nodes": lambda: with_graph(field(1, field(4, b"Neg")) * 250_001),
    "too many tensors": lambda: with_graph(weights(1_000_001)),
    "too many attributes": lambda: with_graph(field(1, field(5, b"") * 257)),
    "a node has too many inputs": lambda: with_graph(field(1, field(1, b"") * 250_001)),
    "a graph has too many inputs": lambda: with_graph(field(12, field(1, b"x")) * 250_001),
    "too many opsets": lambda: with_graph(b"") + field(8, b"") * 256,
    "too many functions": lambda: with_graph(b"") + field(25, b"") * 250_001,
}


@pytest.mark.parametrize("words", PAST_A_LIMIT)
def test_counts_are_limited(words):
    assert words in refusal(PAST_A_LIMIT[words](), UNSUPPORTED)
