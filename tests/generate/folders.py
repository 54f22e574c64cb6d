"""Small language models whose tokens are bytes.

As a program, it writes the folders of generator_test.c into the folder that it is given.
"""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

from tests.models.seeded_decoders import decoder_weights, save_decoder
from tests.text.folders import save_json

START, END, VOCABULARY = 256, 257, 264
TEMPLATE = (
    "{% for m in messages %}{{ bos_token + m.role[0] + m.content + eos_token }}{% endfor %}<s>a"
)
# No byte repeats, so each can decide the next.
SCRIPT = "Té猫\x1b[\n🐦 ok"


def byte_tokenizer():
    """A byte's id is its value."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    vocabulary = {chr(b): b for b in shown} | {chr(256 + i): b for i, b in enumerate(hidden)}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([AddedToken("<s>"), AddedToken("</s>")])
    return tokenizer


def save_chat_files(folder, tokenizer=None, **settings):
    usual = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": TEMPLATE}
    save_json(folder, "tokenizer_config.json", usual | settings)
    (tokenizer or byte_tokenizer()).save(str(folder / "tokenizer.json"))
    return folder


def prompt_ids(messages):
    turns = [[START, *(m["role"][0] + m["content"]).encode(), END] for m in messages]
    return [id for turn in turns for id in turn] + [START, ord("a")]


def save_seeded(folder, context=256):
    """It says only printable ASCII, so a reply's text gives its ids back, and it never ends."""
    shapes = {name: weight.shape for name, weight in decoder_weights("llama").items()}
    shapes["model.embed_tokens.weight"] = shapes["lm_head.weight"] = (VOCABULARY, 64)
    weights = decoder_weights("llama", shapes)
    weights["lm_head.weight"] *= 4 * np.isin(range(VOCABULARY), range(33, 127))[:, None]
    settings = {"vocab_size": VOCABULARY, "max_position_embeddings": context}
    return save_chat_files(save_decoder(folder, "llama", weights, **settings))


def save_scripted(folder):
    """Each token of the script leads to the next, and any other token to the first."""
    script = [*SCRIPT.encode(), END]
    sizes = {"hidden_size": VOCABULARY, "num_hidden_layers": 1, "head_dim": 16}
    weights = {
        name: np.zeros([VOCABULARY if size in (40, 64) else size for size in w.shape], np.float32)
        for name, w in decoder_weights("llama").items()
        if ".1." not in name
    }
    weights["model.layers.0.self_attn.q_proj.weight"] = np.zeros((64, VOCABULARY), np.float32)
    weights["model.layers.0.self_attn.o_proj.weight"] = np.zeros((VOCABULARY, 64), np.float32)
    weights["model.embed_tokens.weight"] = np.eye(VOCABULARY, dtype=np.float32)
    weights["model.norm.weight"] += 1
    weights["lm_head.weight"][script[0]] = 1
    for token, following in pairwise(script):
        weights["lm_head.weight"][following, token] = 3
    settings = {"vocab_size": VOCABULARY, "max_position_embeddings": 64, "eos_token_id": END}
    return save_chat_files(save_decoder(folder, "llama", weights, **sizes, **settings))


if __name__ == "__main__":
    save_seeded(Path(sys.argv[1], "seeded"), 1200)
    save_scripted(Path(sys.argv[1], "scripted"))
