"""Small Whispers: one with seeded weights, and others that recite a script.

answers.npz has transformers' results for the first. As a program, this writes the files of
transcriber_test.c into the folder that it is given.
"""

import json
import sys
from functools import cache
from pathlib import Path

import numpy as np

from tests.audio.recordings import levels, sound
from tests.models.seeded import header_and_data, safetensors_file, seeded_tensor

ANSWERS = Path(__file__).with_name("answers.npz")

AWKWARD = [
    "\n\n2\n00:00:09,000 --> 00:00:10,000\n",
    "<i>&lt;{\\an8}",
    "\x1b[2J\0",
    " \u3000\n",
    "語",
]
WORDS = [f" w{i}" for i in range(55)] + AWKWARD
LANGUAGES = ["en", "de", "haw"]
SPECIAL = ["endoftext", "startoftranscript", *LANGUAGES, "translate", "transcribe"]
SPECIAL += ["nospeech", "notimestamps"]
IDS = {token: i for i, token in enumerate(WORDS + [f"<|{name}|>" for name in SPECIAL])}
END, ZERO = IDS["<|endoftext|>"], len(IDS)

GENERATION = {
    "decoder_start_token_id": IDS["<|startoftranscript|>"],
    "eos_token_id": END,
    "pad_token_id": END,
    "no_timestamps_token_id": IDS["<|notimestamps|>"],
    "is_multilingual": True,
    "lang_to_id": {f"<|{code}|>": IDS[f"<|{code}|>"] for code in LANGUAGES},
    "task_to_id": {task: IDS[f"<|{task}|>"] for task in ["translate", "transcribe"]},
    "forced_decoder_ids": [[1, None], [2, IDS["<|transcribe|>"]]],
    "max_initial_timestamp_index": 10,
    "max_length": 448,
    "begin_suppress_tokens": [3, END],
    "suppress_tokens": [7, 8, *range(55, END), *range(END + 1, ZERO - 1)],
}
# The seconds of sound, and the arguments of transformers' generate().
CASES = {
    "short": (1.99, {}),
    "long": (9.37, {}),
    "hawaiian": (4.5, {"language": "haw"}),
    "translated": (4.5, {"language": "haw", "task": "translate"}),
}


def config_of(seconds, width, layers, context, bands=80):
    sizes = {"layers": layers, "attention_heads": 2, "ffn_dim": 24}
    return {
        "model_type": "whisper",
        "architectures": ["WhisperForConditionalGeneration"],
        "d_model": width,
        "num_mel_bins": bands,
        "max_source_positions": 50 * seconds,
        "max_target_positions": context,
        "vocab_size": ZERO + 50 * seconds + 1,
        "pad_token_id": END,
    } | {f"{side}_{key}": size for side in ["encoder", "decoder"] for key, size in sizes.items()}


def shapes_of(config):
    width = config["d_model"]
    shapes = {
        "encoder.conv1": (width, config["num_mel_bins"], 3),
        "encoder.conv2": (width, width, 3),
        "encoder.embed_positions": (config["max_source_positions"], width),
        "decoder.embed_positions": (config["max_target_positions"], width),
        "decoder.embed_tokens": (config["vocab_size"], width),
    }
    for side, modules in {"encoder": ["self"], "decoder": ["self", "encoder"]}.items():
        shapes[f"{side}.layer_norm"] = (width,)
        for i in range(config[f"{side}_layers"]):
            layer = {"fc1": (24, width), "fc2": (width, 24), "final_layer_norm": (width,)}
            for module in modules:
                layer[f"{module}_attn_layer_norm"] = (width,)
                layer |= {f"{module}_attn.{x}_proj": (width, width) for x in ["q", "k", "v", "out"]}
            shapes |= {f"{side}.layers.{i}.{name}": shape for name, shape in layer.items()}
    biased = [name for name in shapes if "embed" not in name and "k_proj" not in name]
    biases = {f"model.{name}.bias": shapes[name][:1] for name in biased}
    return {f"model.{name}.weight": shape for name, shape in shapes.items()} | biases


def save(folder, config, weights, generation):
    added = [
        {"id": i, "content": token, "special": True}
        | dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
        for token, i in IDS.items()
        if i >= END
    ]
    model = {"type": "BPE", "vocab": {word: IDS[word] for word in WORDS}, "merges": []}
    files = {
        "config": config,
        "generation_config": GENERATION | generation,
        "tokenizer": {"added_tokens": added, "model": model, "decoder": {"type": "Fuse"}},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    (folder / "model.safetensors").write_bytes(safetensors_file(*header_and_data(weights)))
    return folder


def save_seeded(folder, bands=80, dtype=np.float32, **generation):
    """It hears 2 seconds at a time."""
    config = config_of(2, 32, 2, 24, bands)
    weights = {name: seeded_tensor(f"10{name}", shape) for name, shape in shapes_of(config).items()}
    # So that the sound, the place and the last token all have a say, and timestamps come at times.
    scales = {"bias": 0.05, "q_proj": 2, "decoder.embed_positions": 20, "embed_tokens": 4}
    scales |= {"encoder_attn.out_proj": 3, "conv": 2}
    for name, weight in weights.items():
        weight *= np.prod([scale for part, scale in scales.items() if part in name])
    weights["model.decoder.layer_norm.weight"][::2] *= -1
    weights["model.decoder.embed_tokens.weight"][ZERO:] *= 0.7
    return save(folder, config, {name: w.astype(dtype) for name, w in weights.items()}, generation)


def save_scripted(folder, script, no_speech=0, language="de", seconds=1, **generation):
    """It hears `seconds` at a time, and recites the script whatever they hold.

    A step is a token, a time, or a dict of those to their logits. The last step is the end.
    `no_speech` is that token's logit, where the language's is 30.
    """
    first = {f"<|{language}|>": 30, "<|nospeech|>": no_speech}
    prompt = [first, {}, *script] if generation.get("is_multilingual", True) else script
    context = len(script) + 4
    width = context // 2 * 2 + 2
    config = config_of(seconds, width, 1, context, bands=4) | {"tie_word_embeddings": False}
    weights = {name: np.zeros(shape, np.float32) for name, shape in shapes_of(config).items()}
    # The norm makes each place's pair of features 1 and -1, and leaves the others 0.
    places = weights["model.decoder.embed_positions.weight"]
    places[:] = np.eye(context, width)
    places[:, -1] = -1
    weights["model.decoder.layer_norm.weight"][:] = (2 / width) ** 0.5
    head = weights["proj_out.weight"] = np.zeros((config["vocab_size"], width), np.float32)
    for place, step in enumerate([*prompt, "<|endoftext|>"]):
        for token, logit in (step if isinstance(step, dict) else {step: 30}).items():
            head[IDS[token] if isinstance(token, str) else ZERO + round(50 * token), place] = logit
    return save(folder, config, weights, {"suppress_tokens": []} | generation)


def samples_of(case):
    """As a WAV file holds them."""
    return levels(sound(CASES[case][0])).astype(np.float32) / 32768


@cache
def answers():
    with np.load(ANSWERS) as file:
        return dict(file) | json.loads(file["transcripts"].item())


if __name__ == "__main__":
    top = Path(sys.argv[1])
    save_seeded(top / "seeded")
    samples_of("long").tofile(top / "long.f32")
    lines = [
        f"{start:.2f} {end:.2f} {text}\n" for start, end, text in answers()["long"]["segments"]
    ]
    (top / "long.txt").write_text("".join(lines))
