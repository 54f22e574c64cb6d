"""Small text models with seeded weights, and NumPy's answers for them.

As a program, it writes the safetensors folders of tasks_test.c into the folder that it is given.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx.numpy_helper

from tests.cli.harness import parse_model, save_model
from tests.models import seeded

WORDS = ["ferry", "Ferry", "boat", "query", ":", "passage", "é", "É", "i̇", "\x1b", '"', "\\"]
WORDS += [f"w{i}" for i in range(32)]
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
VOCABULARY = [*SPECIAL, "##s", *WORDS]
WIDTH, POSITIONS, CLASSES = 6, 40, ["ash", "birch", "cedar"]

_random = np.random.default_rng(0)
WEIGHTS = {
    name: _random.standard_normal(shape, np.float32)
    for name, shape in {
        "words": (len(VOCABULARY), WIDTH),
        "places": (POSITIONS, WIDTH),
        "types": (2, WIDTH),
        "classes": (WIDTH, len(CLASSES)),
    }.items()
}


def sentences(count, longest=30):
    random = np.random.default_rng(count)
    return [" ".join(random.choice(WORDS, random.integers(longest))) for _ in range(count)]


def ids_of(text, max_length=None):
    ids = [VOCABULARY.index(word) if word in VOCABULARY else 1 for word in text.split(" ") if word]
    return [2, *ids[: max_length and max_length - 2], 3]


def token_vectors(text, pair=None, max_length=POSITIONS):
    """Each token depends on its place, its type and all the others, so padding would show."""
    first, second = ids_of(text, max_length), [] if pair is None else ids_of(pair)[1:]
    words = WEIGHTS["words"][first + second].astype(np.float64)
    types = WEIGHTS["types"][[0] * len(first) + [1] * len(second)]
    return np.tanh(words + WEIGHTS["places"][: len(words)] + types + words.mean(0))


def means(texts, **options):
    return np.array([token_vectors(text, **options).mean(0) for text in texts])


def logits(text, pair=None):
    return token_vectors(text, pair)[0] @ WEIGHTS["classes"]


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def assert_close(got, expected):
    assert np.shape(got) == np.shape(expected)
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)


OUTPUTS = {
    "tokens": ("float[B, L, 6] last_hidden_state", "last_hidden_state = Identity(x)"),
    "pooled": ("float[B, 6] sentence_embedding", "sentence_embedding = Identity(first)"),
    "classes": ("float[B, 3] logits", "logits = MatMul(first, classes)"),
    "token_classes": ("float[B, L, 3] logits", "logits = MatMul(x, classes)"),
}


def onnx_model(output, declared="int64[B, L]", mask=True, more_inputs=""):
    names = ["input_ids", "token_type_ids"] + ["attention_mask"] * mask
    inputs = ", ".join(f"{declared} {name}" for name in names) + more_inputs
    model = parse_model(f"""({inputs}) => ({OUTPUTS[output][0]})
        <int64 at = {{0}}, int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}> {{
        real = {"Identity(attention_mask)" if mask else "Equal(input_ids, input_ids)"}
        flat = Cast<to = 1>(real)
        mask = Unsqueeze(flat, two)
        w = Gather(words, input_ids)
        t = Gather(types, token_type_ids)
        length = Shape<start = 1>(input_ids)
        p = Slice(places, zero, length)
        kept = Mul(w, mask)
        total = ReduceSum(kept, one)
        count = ReduceSum(mask, one)
        context = Div(total, count)
        all = Sum(w, t, p, context)
        x = Tanh(all)
        first = Gather<axis = 1>(x, at)
        {OUTPUTS[output][1]}
    }}""")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in WEIGHTS.items())
    return model


def save_json(folder, name, value):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(value))
    return folder


def save_tokenizer(folder, special_tokens=True):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    processor = {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}
    tokenizer = {
        "added_tokens": [
            {"id": id, "content": token, "special": True} | flags
            for id, token in enumerate(SPECIAL)
        ],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": processor if special_tokens else None,
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": False},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: id for id, token in enumerate(VOCABULARY)},
        },
    }
    return save_json(folder, "tokenizer.json", tokenizer)


def save_onnx(folder, output="tokens", config=None, **model_options):
    save_model(folder, onnx_model(output, **model_options), "onnx/model.onnx")
    usual = {"model_type": "bert", "max_position_embeddings": POSITIONS}
    if "classes" in output:
        usual["id2label"] = dict(enumerate(CLASSES))
    return save_tokenizer(save_json(folder, "config.json", usual | (config or {})))


def save_modules(folder, pooling=None, *later, package="sentence_transformers.models"):
    """`later` are the classes of the modules after the pooling."""
    modules = [
        {"path": f"{i}_{kind}" if i else "", "type": f"{package}.{kind}"}
        for i, kind in enumerate(["Transformer", "Pooling", *later])
    ]
    save_json(folder, "1_Pooling/config.json", pooling or {"pooling_mode_mean_tokens": True})
    return save_json(folder, "modules.json", modules)


def save_embedder(folder):
    return save_modules(save_onnx(folder), None, "Normalize")


def save_safetensors(folder, case):
    return save_tokenizer(seeded.save_folder(folder, case))


def save_dense(folder, weights, **settings):
    out, into = weights["linear.weight"].shape
    save_json(folder, "config.json", {"in_features": into, "out_features": out} | settings)
    file = seeded.safetensors_file(*seeded.header_and_data(weights))
    (folder / "model.safetensors").write_bytes(file)


if __name__ == "__main__":
    top = Path(sys.argv[1])
    pooling = {"pooling_mode": ["mean", "max"]}
    save_modules(save_safetensors(top / "embedder", "bert"), pooling, "Normalize")
    save_safetensors(top / "classifier", "bert_classes")
