"""Small tokenizers, put together as those of well-known models are. Each is a tokenizer.json."""

import base64
import functools
import json
import random
import struct
import unicodedata

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from tests.tokenizer.strings import seeded_strings

BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
MASK = AddedToken("<mask>", lstrip=True, special=True)
# Llama 3's and Qwen's way of finding words.
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def pack_charsmap(rules):
    """SentencePiece's format, with a block of 256 units for each node of the trie."""
    root, replacements = {}, b""
    for key, replacement in rules.items():
        node = root
        for byte in key.encode():
            node = node.setdefault(byte, {})
        node[0] = len(replacements)
        replacements += replacement.encode() + b"\0"
    units = [0] * 256

    def place(node, position, label):
        base = len(units)
        units.extend([0] * 256)
        units[position] = (base ^ position) << 10 | (0 in node) << 8 | label
        for byte, child in node.items():
            if byte:
                place(child, base + byte, byte)
            else:
                units[base] = 1 << 31 | child

    place(root, 0, 0)
    return struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units) + replacements


def precompiled():
    characters = "ª½²ſǄ™①Ⅷﬁ…㌔ｶｷﾞＡＢＣ１２３，\xa0\u2003\u3000\u0958"
    rules = {c: unicodedata.normalize("NFKC", c) for c in characters}
    rules |= {"\t": " ", "\n": " ", "\r": " ", "\x01": "", "\u200b": " ", "\u200d": " "}
    rules |= {"e\u0301": "é", "a\u0308": "ä", "a\u0308\u0301": "x", "ｶﾞ": "ガ"}
    return norm.Precompiled(pack_charsmap(rules))


def assemble(model, trainer=None, **parts):
    tokenizer = Tokenizer(model)
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    if trainer:
        tokenizer.train_from_iterator(seeded_strings(400, seed=1), trainer)
    return tokenizer


def bpe_trainer(special_tokens, **options):
    return trainers.BpeTrainer(
        vocab_size=1500, special_tokens=special_tokens, show_progress=False, **options
    )


def byte_level(special_tokens, pre_tokenizer, ignore_merges=False, **parts):
    trainer = bpe_trainer(special_tokens, initial_alphabet=pre.ByteLevel.alphabet())
    model = models.BPE(ignore_merges=ignore_merges)
    return assemble(
        model, trainer, pre_tokenizer=pre_tokenizer, decoder=decoders.ByteLevel(), **parts
    )


def template(single, pair, **ids):
    return processors.TemplateProcessing(single, pair, list(ids.items()))


def bert():
    special_tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    return assemble(
        models.WordPiece(unk_token="[UNK]"),
        trainers.WordPieceTrainer(
            vocab_size=2500, special_tokens=special_tokens, show_progress=False
        ),
        normalizer=norm.BertNormalizer(),
        pre_tokenizer=pre.BertPreTokenizer(),
        post_processor=processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)),
        decoder=decoders.WordPiece(),
    )


def roberta():
    return byte_level(
        ["<s>", "<pad>", "</s>", "<unk>", MASK],
        pre.ByteLevel(add_prefix_space=False),
        post_processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 0)),
    )


def llama3():
    split = [pre.Split(Regex(WORDS), "isolated"), pre.ByteLevel(False, use_regex=False)]
    begin = template("<s> $A", "<s> $A <s>:1 $B:1", **{"<s>": 0})
    tokenizer = byte_level(
        ["<s>", "<|endoftext|>"],
        pre.Sequence(split),
        ignore_merges=True,
        normalizer=norm.NFC(),
        post_processor=processors.Sequence([processors.ByteLevel(), begin]),
    )
    # Without the last merges, only ignore_merges reaches their tokens.
    description = json.loads(tokenizer.to_str())
    del description["model"]["merges"][-300:]
    return Tokenizer.from_str(json.dumps(description))


def llama2():
    """Trained on words, but it takes a whole text as one."""
    tokenizer = assemble(
        models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True),
        bpe_trainer(["<unk>", "<s>", "</s>", *BYTE_TOKENS], limit_alphabet=300),
        normalizer=norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]),
        pre_tokenizer=pre.Split("▁", "merged_with_next"),
        post_processor=template("<s> $A", "<s> $A <s>:1 $B:1", **{"<s>": 1}),
        decoder=decoders.Sequence(
            [
                decoders.Replace("▁", " "),
                decoders.ByteFallback(),
                decoders.Fuse(),
                decoders.Strip(" ", 1, 0),
            ]
        ),
    )
    description = json.loads(tokenizer.to_str())
    description["pre_tokenizer"] = None
    del description["added_tokens"][3:]
    return Tokenizer.from_str(json.dumps(description))


def xlm_roberta():
    """BPE's trainer finds the tokens, since Unigram's is slow. The scores are seeded."""
    parts = {
        "normalizer": norm.Sequence([precompiled(), norm.Replace(Regex(" {2,}"), " ")]),
        "pre_tokenizer": pre.Metaspace(),
        "post_processor": template(
            "<s> $A </s>", "<s> $A </s> </s> $B </s>", **{"<s>": 0, "</s>": 2}
        ),
        "decoder": decoders.Metaspace(),
    }
    trained = assemble(models.BPE(), bpe_trainer([], limit_alphabet=500), **parts)
    special_tokens = ["<s>", "<pad>", "</s>", "<unk>"]
    tokens = sorted(trained.get_vocab().keys() - set(special_tokens))
    rng = random.Random(0)
    # SentencePiece's scores are floats, so that sums of them often tie.
    scores = [struct.unpack("f", struct.pack("f", rng.uniform(-14, -6)))[0] for _ in tokens]
    vocabulary = [(token, 0.0) for token in special_tokens] + list(zip(tokens, scores, strict=True))
    tokenizer = assemble(models.Unigram(vocabulary, 3), **parts)
    tokenizer.add_special_tokens([*special_tokens, MASK])
    return tokenizer


KINDS = {kind.__name__: kind for kind in (bert, roberta, llama3, llama2, xlm_roberta)}


@functools.cache
def text_of(kind):
    return KINDS[kind]().to_str()


def description_of(kind):
    return json.loads(text_of(kind))


def revealing(**parts):
    """Its ids are a text's bytes, with a mark before each character that continues a word."""
    vocabulary = {token: i for i, token in enumerate(BYTE_TOKENS)}
    model = models.BPE(vocabulary, [], continuing_subword_prefix="\x02", byte_fallback=True)
    return json.loads(assemble(model, **parts).to_str())


def with_charsmap(packed):
    step = {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(packed).decode()}
    return revealing() | {"normalizer": step}
