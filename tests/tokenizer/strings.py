"""Seeded strings of many scripts, emoji, combining marks, odd spaces and special tokens."""

import functools
import random

SAMPLE = """
The quick brown fox doesn't jump; it's 3.14, they've 1,000,000 WE'LL I'M do
not unbelievably tokenization antidisestablishmentarianism foo_bar(x[0])
https://example.com/a?b=c naïve café Ångström straße İstanbul ΟΔΥΣΣΕΥΣ Ǆ ǅ ſ
'ſ ẞ tiếng Việt привет Ёлка שָׁלוֹם مَرْحَبًا ﷺ नमस्ते क्षत्रिय क़ বাংলা
தமிழ் สวัสดี ກຳ မြန်မာ ཀྵ 你好，世界。 こんにちは ｶﾞｷﾞ ガ 한국어 ＡＢＣ１２３ ① ½ x² Ⅷ ﬁ ™ ㌔ ٣٤٥
… — « » “ ” ¿ € $ ^ ` ~ ## ▁ Ġ <0x41> </w>
"""
PHRASES = SAMPLE.split()
EMOJI = [*"😀🫠🫨", "👍🏽", "👩\u200d👩\u200d👧", "🇸🇪🇯🇵", "1\ufe0f\u20e3", "™\ufe0f"]
SPACES = [
    *" \t\n\r\v\f\x1c\x85\xa0\u1680\u180e\u2003\u2009\u2028\u202f\u3000",
    "\r\n",
    "  ",
    "\n\n",
]
INVISIBLE = "\0\x01\x7f\xad\u200b\u200c\u200d\u200e\u2060\ufeff\ufffd\ue000\U000e0041"
MARKS = "\u0300\u0301\u0307\u0308\u0323\u0327\u0338\u0345\u05b4\u093c\u094d\u0e48\u20d7\u3099"
BLOCKS = [
    (0x21, 0x7F),
    (0xA0, 0x250),
    (0x300, 0x530),
    (0x590, 0x900),
    (0x900, 0xE00),
    (0xE00, 0x1100),
    (0x1100, 0x1200),
    (0x1E00, 0x2C00),
    (0x3000, 0x3400),
    (0x4E00, 0x4F00),
    (0xAC00, 0xAC40),
    (0xF900, 0x10000),
    (0x1D400, 0x1D800),
    (0x1F100, 0x1FB00),
    (0x80, 0xD800),
    (0x10000, 0x33500),
]
SPECIAL_TOKENS = ("[CLS]", "[SEP]", "[MASK]", "<s>", "</s>", "<unk>", "<mask>", "<|endoftext|>")


def fragment(rng, special_tokens):
    kind = rng.random()
    if kind < 0.40:
        return rng.choice(PHRASES)
    if kind < 0.65:
        block = range(*rng.choice(BLOCKS))
        return "".join(map(chr, rng.choices(block, k=rng.randint(1, 5))))
    if kind < 0.73:
        return rng.choice("aeoAEIu=ªｶ ") + "".join(rng.choices(MARKS, k=rng.randint(1, 3)))
    if kind < 0.80:
        return rng.choice(special_tokens)[: rng.choice([99, 99, 99, -1])]
    if kind < 0.85:
        return rng.choice(["0", ".", "-", "a", "ha", "!", " "]) * rng.choice([2, 3, 5, 7, 13, 101])
    return rng.choice(rng.choice([EMOJI, SPACES, SPACES, INVISIBLE]))


@functools.cache
def seeded_strings(count, special_tokens=SPECIAL_TOKENS, seed=0):
    rng = random.Random(seed)
    return [
        "".join(fragment(rng, special_tokens) + rng.choice(["", " "]) for _ in range(length))
        for length in rng.choices(range(8), k=count)
    ]
