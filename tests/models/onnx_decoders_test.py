"""ONNX decoders generate on pipit's caches, and give the logits that onnxruntime does."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from tests.models.driving import drive, failure, feed
from tests.models.seeded_decoders import PROMPT, VOCABULARY, answers, save_decoder

WIDTH, HEADS, KEY_HEADS, HEAD_SIZE, POSITIONS = 64, 4, 2, 16, 80
KEYS = KEY_HEADS * HEAD_SIZE


class Export:
    """A decoder as the exporters spell it, but for the feed-forward layers."""

    def __init__(self, dtype=np.float32, bits=0, apart=False, head_size=HEAD_SIZE, **attributes):
        """With `apart` it rotates before attention, and passes the mask on as a bias."""
        self.dtype, self.bits, self.apart, self.attributes = dtype, bits, apart, attributes
        self.type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.random = np.random.RandomState(1)
        self.nodes, self.weights, self.inputs, self.outputs = [], [], [], []
        ids = self.input("input_ids", onnx.TensorProto.INT64, "tokens")
        self.mask = self.input("attention_mask", onnx.TensorProto.INT64, "total")
        if apart:
            self.input("position_ids", onnx.TensorProto.INT64, "tokens")
        self.tables = [self.floats(POSITIONS, HEAD_SIZE // 2, scale=0.7) for _ in range(2)]
        x = self.node("Gather", self.floats(VOCABULARY, WIDTH), ids)
        for layer in range(2):
            shape = (KEY_HEADS, "past", head_size)
            past = [
                self.input(f"past_key_values.{layer}.{kind}", self.type, *shape)
                for kind in ("key", "value")
            ]
            x = self.node("Add", x, self.linear(self.attend(x, past), WIDTH))
        logits = self.node("Cast", self.linear(x, VOCABULARY), to=onnx.TensorProto.FLOAT)
        self.nodes.append(helper.make_node("Identity", [logits], ["logits"]))
        shape = ["batch", "tokens", VOCABULARY]
        self.outputs.insert(0, helper.make_tensor_value_info("logits", 1, shape))

    def input(self, name, element, *shape):
        self.inputs.append(helper.make_tensor_value_info(name, element, ["batch", *shape]))
        return name

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.array(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def floats(self, *shape, scale=1.0):
        return self.constant((self.random.standard_normal(shape) * scale).astype(self.dtype))

    def node(self, op, *inputs, more=(), **attributes):
        domain, _, op = op.rpartition(".")
        outputs = [f"v{len(self.nodes)}", *more]
        self.nodes.append(helper.make_node(op, inputs, outputs, domain=domain, **attributes))
        return outputs[0]

    def linear(self, x, size):
        if not self.bits:
            return self.node("MatMul", x, self.floats(WIDTH, size, scale=1 / 8))
        levels = self.constant(self.random.randint(0, 256, (size, 2, 16), np.uint8))
        sizes = {"K": WIDTH, "N": size, "bits": self.bits, "block_size": 32}
        scales = self.floats(size * 2, scale=1 / 40)
        return self.node("com.microsoft.MatMulNBits", x, levels, scales, **sizes)

    def bias(self):
        rest = self.node("Sub", self.mask, self.constant(1))
        rest = self.node("Unsqueeze", rest, self.constant([1, 2]))
        tokens = self.node("Slice", self.node("Shape", "input_ids"), *self.ints([1], [2]))
        shape = self.node("Concat", *self.ints([1, 1]), tokens, *self.ints([1]), axis=0)
        rest = self.node("Cast", self.node("Expand", rest, shape), to=self.type)
        return self.node("Mul", rest, self.constant(self.dtype(1e4)))

    def ints(self, *lists):
        return [self.constant(numbers) for numbers in lists]

    def attend(self, x, past):
        x = self.node("SimplifiedLayerNormalization", x, self.floats(WIDTH))
        last = self.node("ReduceSum", self.mask, self.constant([1]), keepdims=0)
        last = self.node("Sub", last, self.constant(1))
        total = self.node("Gather", self.node("Shape", self.mask), self.constant(1))
        lengths = [self.node("Cast", each, to=onnx.TensorProto.INT32) for each in (last, total)]
        if self.apart:
            qkv = [self.linear(x, size) for size in (WIDTH, KEYS, KEYS)]
            for i in range(2):
                rotation = ["com.microsoft.RotaryEmbedding", qkv[i], "position_ids"]
                qkv[i] = self.node(*rotation, *self.tables)
            inputs = [*qkv, *past, *lengths, "", "", "", self.bias()]
        else:
            inputs = [self.linear(x, WIDTH + 2 * KEYS), "", "", *past, *lengths, *self.tables]
        present = [name.replace("past_key_values", "present") for name in past]
        self.outputs += [helper.make_tensor_value_info(name, self.type, None) for name in present]
        sizes = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": int(not self.apart)}
        op = "com.microsoft.GroupQueryAttention"
        return self.node(op, *inputs, more=present, **sizes, **self.attributes)

    def save(self, folder, file="model.onnx", config=None):
        graph = helper.make_graph(self.nodes, "decoder", self.inputs, self.outputs, self.weights)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        (folder / file).parent.mkdir(exist_ok=True)
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / file)
        config = {"max_position_embeddings": POSITIONS} if config is None else config
        (folder / "config.json").write_text(json.dumps(config))
        return folder / file

    def logits(self, path, ids):
        given = {"input_ids": [ids], "attention_mask": [[1] * len(ids)]}
        given["position_ids"] = [range(len(ids))]
        past = np.zeros((1, KEY_HEADS, 0, HEAD_SIZE), self.dtype)
        inputs = {port.name: np.array(given.get(port.name, past)) for port in self.inputs}
        return onnxruntime.InferenceSession(path).run(["logits"], inputs)[0][0]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"bits": 4},
        {"apart": True},
        {"dtype": np.float16, "apart": True, "bits": 4},
        {"rotary_interleaved": 1, "local_window_size": 6, "scale": 0.1},
    ],
)
def test_logits_of_onnxruntime(tmp_path, settings):
    export = Export(**settings)
    path = export.save(tmp_path)
    words = [feed(PROMPT[:9]), "logits=1", feed(PROMPT[:30]), "logits=1", "steps=12", "logits=1"]
    first, second, chosen, last = drive(tmp_path, *words)
    wanted = export.logits(path, PROMPT[:30] + chosen[:-1].tolist())
    error = 1e-4 if export.dtype == np.float32 else 0.03
    np.testing.assert_allclose([first, second, last], wanted[[8, 29, -1]], atol=error)
    assert np.all(wanted[29:][range(13), chosen] >= wanted[29:].max(1) - error)
    (rows,) = drive(path, "all", feed(PROMPT[:9]), "logits=9")
    np.testing.assert_allclose(rows.reshape(9, -1), wanted[:9], atol=error)


def test_sizes_come_from_either_config(tmp_path):
    export = Export(head_size="open")
    path = export.save(tmp_path, "onnx/model_q4.onnx", {})
    assert "head_size" in failure(path)
    export.save(tmp_path, "onnx/model_q4.onnx", {"head_dim": 16, "max_position_embeddings": 70})
    assert "from 1 to 70" in failure(path, "context=71")
    genai = {"model": {"context_length": 60, "decoder": {"head_size": HEAD_SIZE}}}
    (tmp_path / "genai_config.json").write_text(json.dumps(genai))
    (tmp_path / "config.json").unlink()
    assert "from 1 to 60" in failure(tmp_path, "context=61")
    (logits,) = drive(tmp_path, feed(PROMPT[:5]), "logits=1")
    np.testing.assert_allclose(logits, export.logits(path, PROMPT[:5])[-1], atol=1e-4)


def test_safetensors_come_first(tmp_path):
    Export().save(tmp_path)
    (logits,) = drive(save_decoder(tmp_path, "gpt2"), feed(PROMPT[:1]), "logits=1")
    np.testing.assert_allclose(logits, answers()["gpt2/logits"][0], atol=3e-5)


class ConcatenatingExport(Export):
    def attend(self, x, past):
        return self.node("Add", x, self.node("ReduceSum", self.node("Concat", *past, axis=2)))


class SlopingExport(Export):
    def bias(self):
        places = self.node("CumSum", self.mask, self.constant(1))
        return self.node("Mul", super().bias(), self.node("Cast", places, to=self.type))


def test_refusals(tmp_path):
    assert "needs 'past_key_values" in failure(ConcatenatingExport().save(tmp_path))
    assert "attention_mask' for more" in failure(SlopingExport(apart=True).save(tmp_path))
    assert "softcap" in failure(Export(softcap=30.0).save(tmp_path), "feed=1")
    assert "only safetensors" in failure(Export().save(tmp_path), "int8")
    assert "do not fit" in failure(Export().save(tmp_path, config={}), "feed=1")
    assert "does not generate" in failure("models/builtin.onnx")
    export = Export()
    export.input("pixel_values", export.type)
    assert "'pixel_values'" in failure(export.save(tmp_path))
