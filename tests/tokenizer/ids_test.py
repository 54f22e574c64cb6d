"""Whole tokenizers give the ids and texts that `tokenizers` gives."""

import itertools
import json
import random

import pytest
from tokenizers import AddedToken, Tokenizer, models, processors
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from tests.tokenizer import kinds
from tests.tokenizer.harness import INVALID, assert_same, refusal
from tests.tokenizer.strings import seeded_strings

FEW = seeded_strings(10_000)[:300]
PAIRS = list(zip(FEW[:100], FEW[100:200], strict=True))


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_each_kind(pipit, kind):
    oracle = pipit.load_both(kinds.text_of(kind))
    ids = pipit.check_ids(oracle, seeded_strings(10_000))
    assert len({i for row in ids for i in row}) > 500
    pipit.check_ids(oracle, FEW, special_tokens_as_text=True)

    rng, every_id = random.Random(0), range(oracle.get_vocab_size() + 2)
    pipit.check_decoding(oracle, ids[:300] + [rng.choices(every_id, k=5) for _ in range(300)])
    tokens = [oracle.id_to_token(i) for i in every_id]
    assert pipit.ask(look_up=[-1, *every_id]) == [None, *tokens]
    assert pipit.ask(look_up=[*tokens[:-2], "no such token"]) == [*every_id[:-2], -1]


def check_details(pipit, oracle, items, special, max_length=0, direction="right"):
    oracle.no_truncation()
    whole = oracle.encode_batch(items, False, special)
    if max_length:
        oracle.enable_truncation(max_length, direction=direction)
    cut = oracle.encode_batch(items, False, special)
    expected = [[c.ids, c.type_ids, len(c) < len(w)] for c, w in zip(cut, whole, strict=True)]
    actual = pipit.encode(
        items, details=True, omit_special_tokens=not special, max_length=max_length
    )
    assert_same(items, actual, expected)


@pytest.mark.parametrize("kind", ["bert", "roberta", "llama3", "xlm_roberta"])
@pytest.mark.parametrize("special", [True, False])
def test_pairs_and_truncation(pipit, kind, special):
    oracle = pipit.load_both(kinds.text_of(kind))
    for max_length in (0, 4, 11, 12):
        check_details(pipit, oracle, FEW[:50] + PAIRS, special, max_length)


def test_a_file_gives_the_side_to_cut_but_not_the_length(pipit):
    saved = Tokenizer.from_str(kinds.text_of("bert"))
    saved.enable_truncation(5, direction="left")
    saved.enable_padding(length=64, pad_id=4)
    assert pipit.load(saved) == {"id_count": saved.get_vocab_size(), "pad_id": 4, "max_length": 0}
    saved.no_padding()
    for max_length in (0, 10):
        check_details(pipit, saved, FEW[:50] + PAIRS, True, max_length, "left")


def test_a_length_needs_room_for_the_special_tokens(pipit):
    pipit.load(kinds.text_of("bert"))
    error = refusal(pipit.encode, [["a", "b"]], max_length=2)
    assert (error.status, str(error)) == (
        INVALID,
        "a length of 2 has no room for the 3 special tokens",
    )


@pytest.mark.parametrize(
    "post_processor",
    [
        None,
        processors.ByteLevel(),
        processors.TemplateProcessing(
            "x:3 $A:2", "$B:5 x $A:0", [{"id": "x", "ids": [7, 9], "tokens": ["p", "q"]}]
        ),
    ],
)
def test_other_post_processors(pipit, post_processor):
    oracle = pipit.load_both(kinds.revealing(post_processor=post_processor))
    for special in (True, False):
        check_details(pipit, oracle, FEW[:20] + PAIRS[:20], special, 31)


@pytest.mark.parametrize("flags", itertools.product([False, True], repeat=4), ids=str)
def test_the_flags_of_added_tokens(pipit, flags):
    names = ["single_word", "lstrip", "rstrip", "normalized"]
    parts = {"normalizer": norm.Lowercase(), "pre_tokenizer": pre.Metaspace(prepend_scheme="first")}
    tokenizer = Tokenizer.from_str(json.dumps(kinds.revealing(**parts)))
    chosen = dict(zip(names, flags, strict=True))
    tokenizer.add_tokens([AddedToken(text, **chosen) for text in ["Ab", "Abc", "bé", "<0x41>"]])
    tokenizer.add_tokens([AddedToken("\t\t", normalized=flags[3]), "cc"])
    tokenizer.add_special_tokens([AddedToken("<a>", **chosen)])
    oracle, rng = pipit.load_both(tokenizer.to_str()), random.Random(0)
    bits = [
        "Ab",
        "ab",
        "c",
        "é",
        "É",
        " ",
        "\t",
        "\u2003",
        "_",
        ".",
        "<a>",
        "<A>",
        "<0x41>",
        "\u0301",
    ]
    texts = ["".join(rng.choices(bits, k=6)) for _ in range(200)]
    pipit.check_decoding(oracle, pipit.check_ids(oracle, texts))
    pipit.check_ids(oracle, texts, special_tokens_as_text=True)


def test_added_tokens_are_numbered_in_order(pipit):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    added = [flags | {"id": 900, "content": text} for text in ["b", "", "a", "b", "<0x00>", "c"]]
    oracle = pipit.load_both(kinds.revealing() | {"added_tokens": added})
    assert pipit.check_ids(oracle, ["abc<0x00>"]) == [[257, 256, 258, 0]]


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm_roberta"])
def test_older_spellings(pipit, kind):
    description = kinds.description_of(kind)
    model = description["model"]
    del model["type"]
    if "merges" in model:
        model["merges"] = [" ".join(pair) for pair in model["merges"]]
    if kind == "xlm_roberta":
        old = {"type": "Metaspace", "replacement": "▁", "str_rep": "▁", "add_prefix_space": True}
        description["pre_tokenizer"] = old
    pipit.check_ids(pipit.load_both(json.dumps(description, indent=1, sort_keys=True)), FEW)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"unk_token": "<unk>"},
        {"unk_token": "<unk>", "fuse_unk": True},
        {"unk_token": "<unk>", "byte_fallback": True},
        {"unk_token": "<unk>", "continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"},
    ],
    ids=str,
)
def test_the_options_of_bpe(pipit, options):
    affixes = {key: value for key, value in options.items() if key.endswith("fix")}
    # Some bytes have no token.
    trainer = kinds.bpe_trainer(["<unk>", *kinds.BYTE_TOKENS[:0xE0]], limit_alphabet=100, **affixes)
    tokenizer = kinds.assemble(models.BPE(**options), trainer, pre_tokenizer=pre.WhitespaceSplit())
    pipit.check_ids(pipit.load_both(tokenizer.to_str()), FEW)


def test_unigram_falls_back_to_bytes(pipit):
    description = kinds.description_of("xlm_roberta") | {"added_tokens": []}
    description["model"]["byte_fallback"] = True
    description["model"]["vocab"] += [[token, -20.0] for token in kinds.BYTE_TOKENS[:0xF0]]
    pipit.check_ids(pipit.load_both(description), FEW)


def test_unigram_breaks_ties_by_the_same_rounding(pipit):
    rng, texts = random.Random(0), ["0" * length for length in range(1, 40)]
    for _ in range(100):
        scores = [
            round(rng.uniform(-14, -8) * 2**20) / 2**20 * rng.choice([1, 1e-5]) for _ in "123"
        ]
        model = models.Unigram([("0" * (i + 1), score) for i, score in enumerate(scores)], None)
        pipit.check_ids(pipit.load_both(Tokenizer(model).to_str()), texts)


def test_a_token_may_hold_any_character(pipit):
    tokens = ["\0", "a\0b", '"', "\\", "\n", "😀", "", "[UNK]"]
    model = models.WordPiece({token: 2 * i for i, token in enumerate(tokens)})
    oracle = pipit.load_both(json.loads(Tokenizer(model).to_str()))
    assert pipit.check_ids(oracle, tokens) == [[0], [2], [4], [6], [8], [10], [], [14]]
    assert pipit.ask(look_up=[2, 3]) == ["a\0b", None]
