"""Tiny tokenizers that between them have every part, in the form that tokenizer_fuzzer.c takes."""

import json
import struct

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

TEXT = "Ab <s>abab,  e\u0323\u0301 猫 12\r\n🫨"
TOKENS = ["?", "a", "b", "ab", "##b", "▁", "Ġ", "Ã", "<0x31>"]
IDS = {token: i for i, token in enumerate(TOKENS)}
# One rule, from A to é.
CHARSMAP = struct.pack("<4I", 12, 0x40 << 10, 3 << 10 | 0x141, 1 << 31) + "é\0".encode()
PATTERN = Regex(r"(?i:'s)|[^\s[\p{L}\w]]{,2}|\b\p{Han}+|\u00e9\x41|\s+(?!\S)")

MODELS = [
    models.WordPiece(IDS, unk_token="?"),
    models.BPE(IDS, [("a", "b")], unk_token="?", byte_fallback=True, end_of_word_suffix=""),
    models.Unigram([(token, -1.5e-7 - i) for token, i in IDS.items()], 0, True),
]
PARTS = {
    "normalizer": [
        norm.BertNormalizer(),
        norm.Precompiled(CHARSMAP),
        norm.Sequence([norm.NFKC(), norm.Strip(), norm.StripAccents(), norm.Prepend("▁")]),
        norm.Replace(Regex(" {2,}"), "▁"),
    ],
    "pre_tokenizer": [
        pre.Sequence([pre.BertPreTokenizer(), pre.Digits(), pre.Whitespace()]),
        pre.Sequence([pre.Punctuation(), pre.Metaspace(prepend_scheme="first")]),
        pre.ByteLevel(),
        pre.Split(PATTERN, "merged_with_next"),
    ],
    "post_processor": [
        processors.BertProcessing(("a", 1), ("b", 2)),
        processors.TemplateProcessing("a $A", "$A a $B:1", [("a", 1)]),
        processors.Sequence([processors.RobertaProcessing(("a", 1), ("b", 2))]),
    ],
    "decoder": [
        decoders.Sequence([decoders.WordPiece(), decoders.BPEDecoder("b")]),
        decoders.Sequence([decoders.Metaspace(), decoders.ByteFallback(), decoders.Fuse()]),
        decoders.Sequence([decoders.Replace("a", "é"), decoders.Strip("é", 1, 1)]),
        decoders.ByteLevel(),
    ],
}


def tokenizer_seeds():
    for model in MODELS:
        for name, parts in PARTS.items():
            for part in parts:
                tokenizer = Tokenizer(model)
                setattr(tokenizer, name, part)
                tokenizer.add_tokens(
                    [AddedToken("<s>", lstrip=True, rstrip=True, normalized=False)]
                )
                yield f"{TEXT}\0{tokenizer.to_str()}".encode()
    for name in ("Bert", "MPNet", "Roberta", "GPT2"):
        options = {
            "tokenizer_class": f"{name}Tokenizer",
            "model_max_length": 512,
            "mask_token": "<mask>",
            "additional_special_tokens": ["<s>"],
            "added_tokens_decoder": {"9": {"content": "12", "single_word": True}},
        }
        files = [json.dumps(options), '{"x": 10}', "\n".join(TOKENS), json.dumps(IDS), "a b\r\n"]
        yield "\0".join([TEXT, *files]).encode()
