"""Small models with seeded weights. answers.npz has their tensors' shapes and their outputs."""

import json
import zlib
from functools import cache
from pathlib import Path

import numpy as np

ANSWERS = Path(__file__).with_name("answers.npz")

LAYERS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = LAYERS | {"vocab_size": 50, "intermediate_size": 24, "max_position_embeddings": 20}
DISTILLED = {"vocab_size": 50, "dim": 12, "n_layers": 2, "n_heads": 3, "hidden_dim": 20}
VIT = LAYERS | {"intermediate_size": 24, "image_size": 16, "patch_size": 8}
DINO = LAYERS | {"image_size": 16, "patch_size": 4, "mlp_ratio": 2}
RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [2, 2]}
LABELS = {"id2label": {"0": "ash", "1": "birch", "2": "cedar"}}
ACTIVATIONS = [
    *("gelu_accurate", "gelu_fast", "gelu_new", "gelu_python", "gelu_python_tanh"),
    *("gelu_pytorch_tanh", "hardswish", "leaky_relu", "linear", "mish", "quick_gelu", "relu"),
    *("relu6", "sigmoid", "silu", "swish", "tanh"),
]


def case(model_type, architecture, settings, size=9, **more):
    """`size` is the texts' length, or the pictures' height and width."""
    return {"model_type": model_type, "architectures": [architecture]} | settings | more, size


CASES = {
    "bert": case("bert", "BertModel", TEXT),
    "bert_masked": case("bert", "BertForMaskedLM", TEXT, 20, layer_norm_eps=0.1, type_vocab_size=3),
    "bert_classes": case("bert", "BertForSequenceClassification", TEXT | LABELS),
    "bert_tokens": case("bert", "BertForTokenClassification", TEXT, num_attention_heads=4),
    "bert_answers": case("bert", "BertForQuestionAnswering", TEXT, num_hidden_layers=1),
    "roberta": case("roberta", "RobertaModel", TEXT, 18, type_vocab_size=1),
    "roberta_classes": case("roberta", "RobertaForSequenceClassification", TEXT, pad_token_id=3),
    "xlm_roberta": case("xlm-roberta", "XLMRobertaForSequenceClassification", TEXT, num_labels=1),
    "distilbert": case("distilbert", "DistilBertModel", DISTILLED, sinusoidal_pos_embds=True),
    "distilbert_classes": case(
        "distilbert", "DistilBertForSequenceClassification", DISTILLED, activation="relu"
    ),
    "mpnet": case("mpnet", "MPNetModel", TEXT),
    # Long enough for every bucket of distances.
    "mpnet_long": case(
        "mpnet", "MPNetForTokenClassification", TEXT, 140, max_position_embeddings=150
    ),
    "mpnet_classes": case("mpnet", "MPNetForSequenceClassification", TEXT | LABELS),
    "vit": case("vit", "ViTModel", VIT, (16, 16), pooler_act="relu", pooler_output_size=5),
    "vit_classes": case("vit", "ViTForImageClassification", VIT | LABELS, (16, 16)),
    "vit_oblong": case(
        "vit",
        "ViTModel",
        VIT | {"image_size": [13, 8], "patch_size": [4, 2], "num_channels": 1},
        (13, 8),
        qkv_bias=False,
        head_dim=6,
    ),
    "dinov2": case("dinov2", "Dinov2Model", DINO, (16, 16)),
    "dinov2_smaller": case("dinov2", "Dinov2Model", DINO, (9, 12), qkv_bias=False),
    "dinov2_swiglu": case("dinov2", "Dinov2Model", DINO, (28, 8), use_swiglu_ffn=True),
    "dinov2_classes": case("dinov2", "Dinov2ForImageClassification", DINO | LABELS, (24, 24)),
    "resnet": case("resnet", "ResNetModel", RESNET, (33, 20)),
    "resnet_basic": case(
        "resnet", "ResNetForImageClassification", RESNET | LABELS, (32, 32), layer_type="basic"
    ),
    "resnet_downsampled": case(
        "resnet",
        "ResNetModel",
        RESNET | {"downsample_in_first_stage": True, "downsample_in_bottleneck": True},
        (40, 40),
        hidden_act="silu",
        num_channels=1,
    ),
} | {
    name: case("bert", "BertForQuestionAnswering", TEXT, num_hidden_layers=1, hidden_act=name)
    for name in ACTIVATIONS
}


@cache
def answers():
    with np.load(ANSWERS) as file:
        return dict(file)


def seeded_tensor(name, shape):
    """Far larger than a model's first weights, so that every term shows in the result."""
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if name.endswith("running_var"):
        values = np.abs(values) + 0.5
    elif "intermediate.dense.weight" in name:
        pass  # so that activations are tried far from zero
    elif name.endswith(".weight") and len(shape) == 1:
        values = 1 + values / 4
    elif name.endswith(".weight") and "_embeddings.weight" not in name and "bias" not in name:
        values /= np.sqrt(np.prod(shape[1:]))
    return values.astype(np.float32)


def seeded_weights(name, shapes=None):
    shapes = shapes or json.loads(answers()["shapes"].item())[name]
    return {tensor: seeded_tensor(tensor, shape) for tensor, shape in shapes.items()}


def narrowed(weights, kind):
    """The weights in 16 bits, and those same values in 32."""
    narrow, wide = {}, {}
    for tensor, array in weights.items():
        if kind == "float16":
            narrow[tensor] = array.astype(np.float16)
            wide[tensor] = narrow[tensor].astype(np.float32)
        else:
            narrow[tensor] = (array.view(np.uint32) >> 16).astype(np.uint16)
            wide[tensor] = (narrow[tensor].astype(np.uint32) << 16).view(np.float32)
    return narrow, wide


def seeded_inputs(name):
    """A batch of pictures; or of texts with no padding, with it at the end, and at the start."""
    config, size = CASES[name]
    random = np.random.RandomState(0)
    if isinstance(size, tuple):
        shape = (2, config.get("num_channels", 3), *size)
        return {"pixel_values": random.standard_normal(shape).astype(np.float32)}
    mask = np.ones((3, size), np.int64)
    mask[1, 4:] = mask[2, :2] = 0
    pad = config.get("pad_token_id", 0 if config["model_type"] in ("bert", "distilbert") else 1)
    inputs = {"input_ids": np.where(mask, random.randint(4, 50, mask.shape), pad)}
    inputs["attention_mask"] = mask
    if config["model_type"] == "bert":
        inputs["token_type_ids"] = random.randint(0, config.get("type_vocab_size", 2), mask.shape)
    return inputs


def header_and_data(weights):
    """uint16 stands for bfloat16."""
    dtypes = {"float32": "F32", "float16": "F16", "uint16": "BF16", "int64": "I64", "int8": "I8"}
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in weights.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {
            "dtype": dtypes[array.dtype.name],
            "shape": list(array.shape),
            "data_offsets": offsets,
        }
        data += array.tobytes()
    return header, data


def safetensors_file(header, data, misalignment=0):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    text += b" " * ((misalignment - len(text)) % 8)
    return len(text).to_bytes(8, "little") + text + data


def save_folder(folder, name, weights=None, shards=0, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CASES[name][0] | settings))
    weights = weights or seeded_weights(name)
    files = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    files = files or ["model.safetensors"]
    weight_map = {tensor: files[i % len(files)] for i, tensor in enumerate(weights)}
    for file in files:
        part = {tensor: array for tensor, array in weights.items() if weight_map[tensor] == file}
        (folder / file).write_bytes(safetensors_file(*header_and_data(part)))
    if shards:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return folder
