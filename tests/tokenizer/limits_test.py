"""What pipit lacks is refused by name, and long or hostile input stays within bounds."""

import json
import struct

import pytest
from tokenizers import Regex, pre_tokenizers

from tests.tokenizer import kinds
from tests.tokenizer.harness import INVALID, UNSUPPORTED, refusal

BPE = {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}
UNIGRAM = {"type": "Unigram", "vocab": [["a", -1.0]]}
BERT = {"type": "BertProcessing", "cls": ["a", 0], "sep": ["b", 1]}
DOUBLING = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}


def sequence(key, *steps):
    return {"type": "Sequence", key: steps}


def split(expression):
    step = {"type": "Split", "pattern": {"Regex": expression}, "behavior": "Isolated"}
    return {"pre_tokenizer": step}


def template(*items):
    step = {"type": "TemplateProcessing", "single": items, "pair": []}
    return {"post_processor": step | {"special_tokens": {"a": {"ids": [0]}}}}


@pytest.mark.parametrize(
    "parts, message",
    [
        ({"version": "2.0"}, "the version '2.0' is not"),
        ({"novelty": 1}, "the key 'novelty' is not"),
        ({"model": BPE | {"type": "WordLevel"}}, "model: the type 'WordLevel' is not"),
        ({"model": BPE | {"dropout": 0.1}}, "BPE: 'dropout' is not"),
        ({"model": BPE | {"novelty": None}}, "BPE: the key 'novelty' is not"),
        ({"normalizer": sequence("normalizers", {"type": "Nmt"})}, "normalizer: the type 'Nmt'"),
        ({"normalizer": {"type": "NFC", "quick": True}}, "NFC: the key 'quick' is not"),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, "pipit has BertPreTokenizer, ByteLevel"),
        ({"pre_tokenizer": {"type": "Punctuation", "behavior": "Odd"}}, "the behavior 'Odd'"),
        ({"pre_tokenizer": sequence("pretokenizers", *[{"type": "ByteLevel"}] * 2)}, "a second"),
        ({"post_processor": sequence("processors", BERT, BERT)}, "a second step that adds"),
        (template(*[{"Sequence": {"id": "A"}}] * 2), "repeating a text is not"),
        ({"decoder": {"type": "猫" * 100}}, "猫' is not"),
        ({"decoder": {"type": "CTC"}}, "decoder: the type 'CTC' is not"),
        ({"added_tokens": [{"content": "a", "odd": 1}]}, "added_tokens: item 0: the key 'odd'"),
        (split(r"[\p{L}&&[^a]]"), "'&&' is not"),
        (split(r"[a[^b]]"), "'[^' is not"),
        (split(r"[[:punct:]]"), "'[:' is not"),
        (split(r"[\W]"), r"'\W' is not"),
        (split(r"\d{1,3}+"), "'{1,3}+' is not"),
        (split(r"(?m:.)"), "'(?m' is not"),
        (split(r"\xe9"), r"'\xe9' is not"),
        (split(r"\p{Alpha}"), r"the pattern '\p{Alpha}': unknown property"),
        (split("("), "missing closing parenthesis"),
    ],
)
def test_what_pipit_lacks(pipit, parts, message):
    error = refusal(pipit.load, {"model": BPE} | parts)
    assert error.status == UNSUPPORTED and message in str(error)


@pytest.mark.parametrize(
    "parts, message",
    [
        ({"model": None}, "model: expected '{'"),
        ({"model": {"vocab": {}}}, "'vocab' is missing or empty"),
        ({"model": BPE | {"type": "Unigram"}}, "must be a list of tokens and scores"),
        ({"model": BPE | {"merges": [["b", "a"]]}}, "the merge of 'b' and 'a' needs a token"),
        ({"model": BPE | {"vocab": {"a": 1 << 24}}}, "more than 2^24"),
        ({"model": BPE | {"vocab": {"a" * 4097: 7}}}, "token 7 is longer than 4096 bytes"),
        ({"model": BPE | {"end_of_word_suffix": "x" * 65}}, "longer than 64 bytes"),
        ({"model": BPE | {"fuse_unk": 1}}, "'fuse_unk' must be true or false"),
        ({"model": UNIGRAM | {"unk_id": 1}}, "'unk_id' is 1, but there are only 1"),
        ({"model": UNIGRAM | {"vocab": [["a", 10**400]]}}, "expected a finite score"),
        ({"normalizer": {"type": "Strip"}}, "Strip: 'strip_left' is missing"),
        ({"normalizer": sequence("normalizers", *[DOUBLING] * 33)}, "more than 32 steps"),
        ({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "?"}}, "not base64"),
        ({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/" * 16}}, "cut off"),
        ({"pre_tokenizer": {"type": "Metaspace", "replacement": "ab"}}, "must be one character"),
        (template({"Sequence": {"id": "B"}}), "single: there is no text 'B'"),
        (template({"SpecialToken": {"id": "x"}}), "'x' is not in 'special_tokens'"),
        (template(*[{"SpecialToken": {"id": "a"}}] * 65), "more than 64 items"),
        ({"post_processor": BERT | {"sep": ["c", 3]}}, "no token has the id 3"),
    ],
)
def test_what_is_wrong(pipit, parts, message):
    error = refusal(pipit.load, {"model": BPE} | parts)
    assert error.status == INVALID and message in str(error)


def test_a_file_that_is_cut_off_or_runs_on(pipit):
    for model in (BPE, UNIGRAM):
        text = json.dumps({"version": "1.0", "model": model})
        for length in range(len(text)):
            assert "at byte" in str(refusal(pipit.load, text[:length]))
    assert "expected nothing more" in str(refusal(pipit.load, text + "}"))
    assert "'model' is there twice" in str(refusal(pipit.load, text[:-1] + ', "model": {}}'))
    assert "depth" in str(refusal(pipit.load, '{"normalizer": ' + "[" * 100_000))


def test_a_text_that_the_vocabulary_cannot_spell(pipit):
    for model in (UNIGRAM, BPE | {"unk_token": "<unk>"}):
        pipit.load({"model": model})
        assert "no token for 'é', and no unknown token" in str(refusal(pipit.encode, ["aé"]))


def test_replacements_cannot_fill_the_memory(pipit):
    steps = [DOUBLING] * 32
    parts = {"normalizer": sequence("normalizers", *steps), "decoder": sequence("decoders", *steps)}
    pipit.load({"model": BPE} | parts)
    assert "64 times as long" in str(refusal(pipit.encode, ["a"]))
    assert "64 times as long" in str(refusal(pipit.ask, decode=[[0]]))


def test_a_pattern_that_backtracks_without_end_gives_up(pipit):
    pipit.load({"model": BPE} | split("(a|aa)+$"))
    assert "pattern gave up" in str(refusal(pipit.encode, ["a" * 100 + "b"]))


def test_rules_that_point_outside_their_table_do_nothing(pipit):
    packed = bytearray(kinds.pack_charsmap({"a": "é", "b": "x", "c": "y"}))
    struct.pack_into("<I", packed, 4 + 4 * 512, 1 << 31 | 1)  # into the middle of é
    struct.pack_into("<I", packed, 4 + 4 * 768, 1 << 31 | 1 << 20)
    pipit.load(kinds.with_charsmap(packed))
    assert pipit.encode(["a", "b", "c"]) == [[ord(c)] for c in "aby"]


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_long_words(pipit, kind):
    texts = ["ha" * 5000, " " * 10_000 + "a", "a" + "\u0301\u0323" * 2000, "-" * 10_000]
    pipit.check_ids(pipit.load_both(kinds.text_of(kind)), texts)


def test_a_group_that_repeats_past_the_stack_of_compiled_patterns(pipit):
    pipit.load(kinds.revealing(pre_tokenizer=pre_tokenizers.Split(Regex("(?:a|bc)+"), "removed")))
    assert pipit.encode(["abc" * 20_000 + "d"]) == [[ord("d")]]
