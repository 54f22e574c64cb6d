"""Each normalizer, pre-tokenizer and decoder alone does what it does in `tokenizers`."""

import random

import pytest
from tokenizers import Regex, decoders, models
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from tests.tokenizer import kinds
from tests.tokenizer.strings import seeded_strings

TEXTS = seeded_strings(300, seed=2)
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
DROPPING = [
    norm.BertNormalizer(),
    norm.StripAccents(),
    norm.Strip(),
    norm.Replace(Regex(r"\d+|\s"), "x"),
    norm.Replace("a", ""),
    kinds.precompiled(),
]


def name(part):
    return ascii(part)[:90]


@pytest.mark.parametrize(
    "normalizer",
    [
        *DROPPING,
        norm.BertNormalizer(clean_text=False, strip_accents=False),
        norm.BertNormalizer(handle_chinese_chars=False, strip_accents=True, lowercase=False),
        norm.BertNormalizer(lowercase=False),
        *(form() for form in (norm.NFC, norm.NFD, norm.NFKC, norm.NFKD, norm.Lowercase)),
        norm.Strip(left=False),
        norm.Strip(right=False),
        norm.Prepend("▁"),
        norm.Replace("..", "$0\\1"),
        norm.Sequence([norm.Sequence([norm.Strip(), norm.Prepend("A")]), norm.Lowercase()]),
        norm.Sequence([]),
    ],
    ids=name,
)
def test_normalizers(pipit, normalizer):
    pipit.check_ids(pipit.load_both(kinds.revealing(normalizer=normalizer)), TEXTS)


@pytest.mark.parametrize(
    "pre_tokenizer",
    [
        pre.BertPreTokenizer(),
        pre.Whitespace(),
        pre.WhitespaceSplit(),
        pre.ByteLevel(add_prefix_space=True),
        pre.ByteLevel(add_prefix_space=True, use_regex=False),
        pre.Digits(individual_digits=False),
        pre.Sequence([pre.Digits(individual_digits=True), pre.ByteLevel(add_prefix_space=False)]),
        pre.Metaspace("_", "never"),
        pre.Metaspace(split=False),
        pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()]),
        pre.Sequence([pre.Punctuation(), pre.Metaspace(prepend_scheme="first")]),
        pre.Split("", "isolated"),
        *(pre.Punctuation(behavior) for behavior in BEHAVIORS),
        *(
            pre.Split(pattern, behavior, invert)
            for pattern in ["a", Regex(r"\d*|\s")]
            for behavior in BEHAVIORS
            for invert in (False, True)
        ),
    ],
    ids=name,
)
def test_pre_tokenizers(pipit, pre_tokenizer):
    pipit.check_ids(pipit.load_both(kinds.revealing(pre_tokenizer=pre_tokenizer)), TEXTS[:150])


@pytest.mark.parametrize("normalizer", DROPPING, ids=name)
def test_a_text_whose_start_was_dropped_is_not_first(pipit, normalizer):
    parts = {"normalizer": normalizer, "pre_tokenizer": pre.Metaspace(prepend_scheme="first")}
    texts = [start + "b" for start in ["", "a", "1", "12", " ", "\t", "\x01", "\u0301"]]
    pipit.check_ids(pipit.load_both(kinds.revealing(**parts)), texts)


@pytest.mark.parametrize(
    "expression",
    [
        r"\w+|\W",
        r"[^\w\s]+|\h{2}|\v",
        r"\b.|\B\d",
        r"\D+\P{Lu}",
        r"^\S|\S$|\A\s|\s\z",
        r"\p{Han}+|\p{Hiragana}|\P{^Latin}{,2}|\p{Lu}\p{Ll}*|\p{S}",
        r" ?[^(\s|[.,!?…。])]+",
        r"[]a-c^-]+|[[x]y^]{1}|{|a{}",
        r"\u00e9|\x{1F600}|\x41|(.)\1+",
        r"(?i)the|(?-i:We)|(?<=a)b|(?>\d+)\.|0{2,}?",
        r"[一-龥぀-ゟ゠-ヿ]+|[!-/:-@\[\\\]]",
    ],
)
def test_patterns_mean_what_they_do_to_oniguruma(pipit, expression):
    split = pre.Split(Regex(expression), "isolated")
    pipit.check_ids(pipit.load_both(kinds.revealing(pre_tokenizer=split)), TEXTS)


@pytest.mark.parametrize(
    "decoder",
    [
        None,
        decoders.WordPiece(),
        decoders.WordPiece("@@", cleanup=False),
        decoders.ByteLevel(),
        decoders.Metaspace(),
        decoders.Metaspace(prepend_scheme="never"),
        decoders.BPEDecoder("</w>"),
        decoders.Replace(Regex("a*"), "-"),
        decoders.Sequence([decoders.ByteFallback(), decoders.WordPiece()]),
        decoders.Sequence([decoders.Fuse(), decoders.Strip("▁", 2, 0)]),
        decoders.Strip("a", 0, 1),
    ],
    ids=name,
)
def test_decoders(pipit, decoder):
    tokens = [*"a.▁Ã©âĤðŁíłôÀ猫", "##b", "@@c", "n't", "'s", "▁a▁", "aa", "d</w>", "Ġa"]
    tokens += ["do not", "' x", "<0xC3>", "<0xa9>", "<0x00>", "<0xZZ>"]
    model = models.WordPiece({token: i for i, token in enumerate(tokens)})
    oracle = pipit.load_both(kinds.assemble(model, decoder=decoder).to_str())
    rng = random.Random(0)
    pipit.check_decoding(oracle, [[]] + [rng.choices(range(len(tokens)), k=6) for _ in range(500)])


def every_character(form):
    """All of the planes that are in use, apart from the middle of the Chinese and Korean blocks."""
    blocks = [(0, 0x3500), (0x4D00, 0x4F00), (0x9F00, 0xAD00), (0xD700, 0xD800), (0xF800, 0x20100)]
    codes = [c for block in [*blocks, (0xE0000, 0xE0200)] for c in range(*block)]
    codes += [c for c in range(0x20100, 0x34000) if c % 16 in (0, 15)] + [0xF0000, 0x10FFFF]
    return [
        "".join(form.replace("_", chr(c)) for c in codes[i : i + 64])
        for i in range(0, len(codes), 64)
    ]


@pytest.mark.parametrize(
    "parts, form",
    [
        ({"normalizer": norm.BertNormalizer(), "pre_tokenizer": pre.BertPreTokenizer()}, "_a"),
        ({"normalizer": norm.Sequence([norm.NFKD(), norm.NFC()])}, "\u0345_"),
        ({"normalizer": norm.StripAccents(), "pre_tokenizer": pre.Whitespace()}, "_a"),
        ({"pre_tokenizer": pre.Sequence([pre.Digits(True), pre.ByteLevel(False)])}, "_a"),
    ],
    ids=["bert", "forms", "words", "bytes"],
)
def test_characters_have_the_oracles_unicode_version(pipit, parts, form):
    pipit.check_ids(pipit.load_both(kinds.revealing(**parts)), every_character(form))


def test_composition(pipit):
    nfd = norm.NFD()
    texts = [nfd.normalize_str("".join(map(chr, range(c, c + 64)))) for c in range(0, 0x3100, 64)]
    texts += ["가\u11a7각\u11a8", "\U00011935\U00011930", "a" + "\u0301\u0323\u0345\u0327" * 50]
    oracle = pipit.load_both(kinds.revealing(normalizer=norm.NFC()))
    pipit.check_ids(oracle, texts)
