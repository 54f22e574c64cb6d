"""Every attribute in the schemas of pipit's operators is honoured or refused, and never ignored."""

from collections import defaultdict

import make_cases
import onnx
import pytest
from builder import Builder, Case
from onnx import defs, helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from shared_cases import all_nodes, documented_operators, operator_name

from tests.cli import harness

SAMPLES = {"INT": 1, "FLOAT": 1.0, "STRING": "a", "TENSOR": helper.make_tensor("", 1, [], [0])}
SAMPLES |= {f"{kind}S": [SAMPLES[kind]] * 2 for kind in ("INT", "FLOAT", "STRING")}

# The attributes whose values cannot change whether a case passes.
WITHOUT_EFFECT = {
    "broadcast": "it only permits shapes that later opsets always permit",
    "consumed_inputs": "it is a hint about reusing memory",
    "momentum": "it concerns training",
    "output_sequence": "it only permits leaving an output out",
    "ratio": "it concerns training",
    "round_mode": "it concerns 8-bit floats",
    "saturate": "it concerns 8-bit floats",
    "seed": "it only picks the random numbers, as tests/engine/random_test.c shows",
    "sorted": "a sorted result is right either way",
    "spatial": "the parameters' shapes say the same",
    "Attention.softmax_precision": "it changes only the rounding",
    "Range.stash_type": "each element is computed in float64",
    "SequenceEmpty.dtype": "the first item gives the type",
    "SimplifiedLayerNormalization.stash_type": "it changes only the rounding",
    "com.microsoft.EmbedLayerNormalization.mask_index_type": "it only helps to infer shapes",
    "com.microsoft.GroupQueryAttention.kv_cache_bit_width": "it concerns a quantised cache",
    "com.microsoft.MatMulNBits.accuracy_level": "it only rounds, as quantized_plan_test.py shows",
    "com.microsoft.RotaryEmbedding.is_packed_batching": "it only permits longer inputs",
    "com.microsoft.RotaryEmbedding.scale": "onnxruntime does not apply it either",
}
# The attributes that are refused by name, as tests/loader/upgrade_test.py and refusal_test.py show.
REFUSED = {
    *(f"{op}.axis" for op in ["Add", "Div", "Mul", "Pow", "Sub"]),
    *(f"{op}.axis" for op in ["And", "Equal", "Greater", "Less", "Or", "Xor"]),
    "BatchNormalization.training_mode",
    "Pad.paddings",
    "Upsample.height_scale",
    "Upsample.width_scale",
    *(f"com.microsoft.GroupQueryAttention.{side}_quant_type" for side in "kv"),
    "com.microsoft.GroupQueryAttention.sliding_window_cache",
    "com.microsoft.MatMulNBits.weight_prepacked",
    "com.microsoft.QAttention.past_present_share_buffer",
}
# The attributes that repeat what the shapes say. A wrong value is an error.
REPEATING = {"hidden_size", "kernel_shape", "num_outputs"}
SEQUENCE_EDITORS = {"SequenceErase", "SequenceInsert"}
SEQUENCE_TAKERS = SEQUENCE_EDITORS | {"ConcatFromSequence", "SequenceAt", "SequenceLength"}
SEQUENCE_GIVERS = SEQUENCE_EDITORS | {"SequenceConstruct", "SequenceEmpty", "SplitToSequence"}


def schemas():
    """Each version of each operator, as (name, opset, inputs, {attribute: kind})."""
    microsoft = [s for s in get_all_operator_schema() if s.domain == "com.microsoft"]
    microsoft += [s for s in get_all_operator_schema() if s.name == "SimplifiedLayerNormalization"]
    # A Constant's attribute is its value, and the subgraphs of the other three are their code.
    operators = documented_operators() - {"Constant", "If", "Loop", "Scan"}
    for schema in [*defs.get_all_schemas_with_history(), *microsoft]:
        name = f"{schema.domain}.{schema.name}".lstrip(".")
        if name in operators:
            kinds = {key: value.type.name for key, value in schema.attributes.items()}
            yield name, schema.since_version, schema.min_input, kinds


def own_attributes():
    attributes = defaultdict(dict)
    for name, _, _, kinds in schemas():
        attributes[name] |= kinds
    return attributes


def load_errors(folder, nodes):
    """The message of `pipit check` for each of the one-node models, which have no test data."""
    for number, (name, opset, input_count, attributes) in enumerate(nodes):
        g = Builder("load", opset)
        inputs = [g.new([1])] * input_count
        if name in SEQUENCE_TAKERS:
            inputs[0] = g.op("SequenceConstruct", inputs[0])
        y = g.op(name, *inputs, **attributes)
        if name in SEQUENCE_GIVERS:
            y = g.op("SequenceLength", y)
        Case(f"{number}", g.model(y), []).save(folder)
    verdicts = harness.report("check", "--device", "cpu", folder, status=1)["cases"]
    by_number = sorted(verdicts, key=lambda verdict: int(verdict["name"]))
    return [(verdict["status"], verdict["message"]) for verdict in by_number]


def test_each_version_loads_with_its_own_attributes(tmp_path):
    nodes = [
        (name, opset, inputs, {key: SAMPLES[kind] for key, kind in kinds.items()})
        for name, opset, inputs, kinds in schemas()
    ]
    assert len(nodes) > 500
    for (name, opset, *_), (status, message) in zip(
        nodes, load_errors(tmp_path, nodes), strict=True
    ):
        is_old_form = opset < 7 and status == "refused" and "before opset" in message
        assert "no test_data_set_0" in message or is_old_form, (name, opset, message)


def test_each_operator_refuses_the_attributes_of_all_others(tmp_path):
    own = own_attributes()
    every = {key: kind for kinds in own.values() for key, kind in kinds.items()}
    every |= {"flatten": "INT", "keep_masked_rows": "INT"}  # pipit's own
    del every["consumed_inputs"]
    newest = {
        name: (opset, inputs) for name, opset, inputs, _ in sorted(schemas(), key=lambda s: s[1])
    }
    nodes = []
    for name, (opset, inputs) in newest.items():
        foreign = [key for key in every if key not in own[name]]
        # One message has room for only so many.
        for first in range(0, len(foreign), 8):
            attributes = {key: SAMPLES[every[key]] for key in foreign[first : first + 8]}
            nodes.append((name, opset, inputs, attributes))
    for (name, *_, attributes), (status, message) in zip(
        nodes, load_errors(tmp_path, nodes), strict=True
    ):
        assert status == "refused", (name, message)
        assert [key for key in attributes if f"with '{key}'" not in message] == [], (name, message)


def with_attribute_changed(case, operator, key, name):
    """Removes the attribute, or adds one to it if it only repeats a size."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for node in all_nodes(model.graph):
        for attribute in [
            a for a in node.attribute if (operator_name(node), a.name) == (operator, key)
        ]:
            if key not in REPEATING:
                node.attribute.remove(attribute)
            elif attribute.ints:
                attribute.ints[0] += 1
            else:
                attribute.i += 1
    return Case(name, model, case.data_sets)


@pytest.mark.parametrize("device", ["cpu"])
def test_each_attribute_decides_some_case(check, tmp_path):
    """A generated case that passes with an attribute must stop passing when it is changed."""
    wanted = {
        f"{name}.{key}"
        for name, kinds in own_attributes().items()
        for key in kinds
        if not {key, f"{name}.{key}"} & (WITHOUT_EFFECT.keys() | REFUSED)
    }
    trials = []
    for case in make_cases.all_cases():
        nodes = all_nodes(case.model.graph)
        for operator, key in {(operator_name(n), a.name) for n in nodes for a in n.attribute}:
            if f"{operator}.{key}" in wanted:
                changed = with_attribute_changed(case, operator, key, str(len(trials)))
                trials.append((f"{operator}.{key}", changed.save(tmp_path)))
    verdicts = zip(trials, check([folder for _, folder in trials]), strict=True)
    deciding = {attribute for (attribute, _), verdict in verdicts if verdict["status"] != "passed"}
    assert " ".join(sorted(wanted - deciding)) == ""
