"""Writes each fuzzer's first inputs to DIR/FUZZER. The models are the generated test cases."""

import io
import json
import os
import re
import sys
from pathlib import Path

import make_cases
import numpy as np
from tokenizer_seeds import tokenizer_seeds

from tests.audio import whispers
from tests.generate import templates
from tests.models import seeded, seeded_decoders
from tests.text import folders


def models():
    found = [case.model.SerializeToString() for case in make_cases.all_cases()]
    return [model for model in found if len(model) <= 4096]


def arrays():
    grid = np.arange(6).reshape(2, 3)
    for array in (grid.astype(">f4"), grid.astype("f2").T, grid > 2, grid[:0], np.array(1.5)):
        for version in (1, 2, 3):
            stream = io.BytesIO()
            np.lib.format.write_array(stream, array, version=(version, 0))
            yield stream.getvalue()


def configs():
    """Also saves the weights for which they are read: those of all the heads of a model_type."""
    weights = {}
    for name, (config, _) in seeded.CASES.items():
        heads = weights.setdefault(config["model_type"], {})
        for tensor, array in seeded.seeded_weights(name).items():
            heads.setdefault(tensor.partition(".")[2] if BASE.match(tensor) else tensor, array)
        seeded.save_folder(Path(sys.argv[1], "weights", config["model_type"]), name, heads)
        yield json.dumps(config).encode()
    for name, config in seeded_decoders.DECODERS.items():
        if name == config["model_type"]:
            seeded_decoders.save_decoder(Path(sys.argv[1], "weights", name), name)
        yield json.dumps(config).encode()
    whisper = whispers.save_seeded(Path(sys.argv[1], "weights/whisper"))
    yield (whisper / "config.json").read_bytes()
    few = {name: array for name, array in weights["bert"].items() if "layer." not in name}
    folder = Path(sys.argv[1], "weights/sharded")
    seeded.save_folder(folder, "bert", few, shards=2, num_hidden_layers=0)
    yield b"\0".join(path.read_bytes() for path in sorted(folder.glob("*.json")))


def safetensors():
    grid = np.arange(6).reshape(2, 3)
    weights = {"a": grid.astype("f4"), "b": grid.astype("f2"), "c": grid.astype("u2"), "ids": grid}
    for part in (weights, {"empty": np.zeros((0, 2), "f4"), "scalar": np.array(1, "f4")}):
        yield seeded.safetensors_file(*seeded.header_and_data(part))


def text_files():
    """Also makes their folder. They are in the order of texts_fuzzer.c's names."""
    folder = folders.save_onnx(Path(os.environ["FUZZ_EMBEDDER"]))
    pooling = {"pooling_mode": ["max", "cls"], "pooling_mode_lasttoken": True}
    folders.save_modules(folder, pooling | {"include_prompt": False}, "Dense", "Normalize")
    weights = {"linear.weight": np.ones((2, 12), "f4"), "linear.bias": np.ones(2, "f2")}
    folders.save_dense(folder / "2_Dense", weights, bias=True, activation_function="torch.nn.GELU")
    lengths = {"max_seq_length": 9, "do_lower_case": True, "transformer_task": None}
    folders.save_json(folder, "sentence_bert_config.json", lengths)
    prompts = {"prompts": {"query": "q", "corpus": ""}, "default_prompt_name": "query"}
    more = {"similarity_fn_name": "dot", "truncate_dim": 1}
    folders.save_json(folder, "config_sentence_transformers.json", prompts | more)
    (folder / "lines.txt").write_text("\ufeffcrêpe\r\n\n猫\0\rx", newline="")
    names = ["lines.txt", "modules.json", "1_Pooling/config.json", "2_Dense/config.json"]
    names += ["sentence_bert_config.json", "config_sentence_transformers.json"]
    return [bytes([i]) + (folder / name).read_bytes() for i, name in enumerate(names)]


def template_seeds():
    expressions = [f"{{{{ [{line}] | tojson }}}}" for line in templates.EXPRESSIONS]
    return [text.encode() for text in [*templates.CHATS, *templates.STATEMENTS, *expressions]]


BASE = re.compile(r"(bert|dinov2|distilbert|mpnet|resnet|roberta|vit)\.")

COMMAND_LINES = [
    "model.onnx 1x3x224x224 scalar --device cuda:1 --precision=fp16 --kernels custom --threads 2",
    "--input a:0=x.npy --input sr=16000 --shape x=1x3 --tensor t --output-dir out --json -- -x",
    "--resize 256 --crop 224 --filter bicubic --scale 0.5 --mean 104,117,123 --std 2 --bgr",
    "--preset imagenet --resize 64x48 --labels l.txt --top 5 --tolerance 1e-4 --runs 9 --help",
    "--memory-limit 2G --batch 4 --plan --verbose --resize none --output-image o.png --devise",
    "--head yolox --min-score 0 --iou 0.5 --letterbox --multiple 32 --filter plain",
    "model one --lines - --text=--a --text-pair b --query= --prompt p --output o.npy -- -two",
    "model --system s --raw --stop a --top-k 0 --top-p 0.5 --weights int4 --context 9 --position 0",
]

SEEDS = {
    "config": configs,
    "labels": lambda: [b"cat\ndog\n\n", "\ufeff crêpe \r\n猫".encode(), "a\nb".encode("utf-16")],
    "model": models,
    "npy": arrays,
    "options": lambda: [line.replace(" ", "\n").encode() for line in COMMAND_LINES],
    "safetensors": safetensors,
    "template": template_seeds,
    "texts": text_files,
    "tokenizer": tokenizer_seeds,
}

if __name__ == "__main__":
    for fuzzer, seeds in SEEDS.items():
        folder = Path(sys.argv[1], fuzzer)
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (folder / f"seed_{number}").write_bytes(seed)
