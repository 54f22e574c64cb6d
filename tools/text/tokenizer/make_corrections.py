"""Prints unicode_corrections.c: where `tokenizers` disagrees with utf8proc and PCRE2.

It asks all three about every character. See docs/tokenizers.md.
"""

import ctypes
import ctypes.util
import subprocess
from collections.abc import Callable

from tokenizers import Regex, normalizers, pre_tokenizers

# unicode.h's classes.
SPACE, CONTROL, PUNCTUATION, NONSPACING, MARK, NUMBER, WORD, INERT = (1 << i for i in range(8))

# In utf8proc's order, with the classes that unicode.c gives them.
CATEGORIES = {
    "Cn": 0,
    **dict.fromkeys(["Lu", "Ll", "Lt", "Lm", "Lo"], WORD),
    "Mn": WORD | MARK | NONSPACING,
    **dict.fromkeys(["Mc", "Me"], WORD | MARK),
    **dict.fromkeys(["Nd", "Nl"], WORD | NUMBER),
    "No": NUMBER,
    "Pc": PUNCTUATION | WORD,
    **dict.fromkeys(["Pd", "Ps", "Pe", "Pi", "Pf", "Po"], PUNCTUATION),
    **dict.fromkeys(["Sm", "Sc", "Sk", "So"], 0),
    **dict.fromkeys(["Zs", "Zl", "Zp"], SPACE),
    **dict.fromkeys(["Cc", "Cf", "Cs", "Co"], CONTROL),
}
CHARACTERS = [chr(c) for c in range(0x80, 0x110000) if not 0xD800 <= c < 0xE000]

utf8proc = ctypes.CDLL(ctypes.util.find_library("utf8proc"))
utf8proc.utf8proc_NFKD.restype = ctypes.c_char_p


def class_tests() -> dict[int, Callable[[str], bool]]:
    """Each class, by the part of `tokenizers` that uses it."""
    spaces, words = pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Whitespace()
    punctuation, digits = pre_tokenizers.Punctuation("removed"), pre_tokenizers.Digits(True)
    clean = normalizers.BertNormalizer(True, False, False, False)
    accents = normalizers.BertNormalizer(False, False, True, False)
    marks, nfkd = normalizers.StripAccents(), normalizers.NFKD()
    return {
        SPACE: lambda c: not spaces.pre_tokenize_str(c),
        CONTROL: lambda c: not clean.normalize_str(c),
        PUNCTUATION: lambda c: not punctuation.pre_tokenize_str(c),
        NONSPACING: lambda c: not accents.normalize_str(c),
        MARK: lambda c: not marks.normalize_str(c),
        NUMBER: lambda c: len(digits.pre_tokenize_str(c + c)) == 2,
        WORD: lambda c: len(words.pre_tokenize_str(f"a{c}a")) == 1,
        INERT: lambda c: is_inert(c, nfkd),
    }


def is_inert(c: str, nfkd: normalizers.Normalizer) -> bool:
    # U+0345 sorts after every other mark. utf8proc 2.8 lets a syllable swallow U+11A7, and only
    # it knows that U+11930 composes.
    text = "\u0345" + c
    theirs = nfkd.normalize_str(text)
    return c in "\u11a7\U00011930" or theirs.encode() != utf8proc.utf8proc_NFKD(text.encode())


def corrected_classes() -> dict[int, int]:
    tests, by_category = class_tests(), list(CATEGORIES.values())
    found = {ord(c): sum(bit for bit, test in tests.items() if test(c)) for c in CHARACTERS}
    return {
        c: bits for c, bits in found.items() if bits != by_category[utf8proc.utf8proc_category(c)]
    }


def lowercase_offsets() -> dict[int, int]:
    lowercase = normalizers.Lowercase()
    found = {ord(c): ord(lowercase.normalize_str(c)[0]) for c in CHARACTERS}
    return {c: lower - c for c, lower in found.items() if lower != utf8proc.utf8proc_tolower(c)}


def stand_ins() -> dict[int, int]:
    text, lines = "".join(CHARACTERS), "\n".join(CHARACTERS)
    result = {0x180E: 0x200B}  # PCRE2 still takes the first for a space
    for category in CATEGORIES.keys() - {"Cn", "Cs", "Co", "Cc"}:
        split = pre_tokenizers.Split(Regex(rf"\P{{{category}}}+"), "removed")
        theirs = {c for part, _ in split.pre_tokenize_str(text) for c in part}
        grep = ["grep", "-aP", rf"\p{{{category}}}"]
        done = subprocess.run(
            grep, input=lines.encode(), capture_output=True, env={"LC_ALL": "C.UTF-8"}
        )
        known = theirs & set(done.stdout.decode())
        for c in sorted(map(ord, theirs - known)):
            if chr(c - 1) in theirs and c - 1 in result:
                result[c] = result[c - 1]
            else:
                # A near one is likely to lie in the same ranges of a pattern.
                alike = (ord(k) for k in known if len(k.encode()) == len(chr(c).encode()))
                result[c] = min((abs(k - c), k) for k in alike)[1]
    return result


def print_table(name: str, values: dict[int, int], form: str) -> None:
    ranges: list[list[int]] = []
    for c, value in sorted(values.items()):
        if ranges and ranges[-1][1:] == [c - 1, value]:
            ranges[-1][1] = c
        else:
            ranges.append([c, c, value])
    rows = "".join(f"{{0x{a:04X}, 0x{b:04X}, {form % value}}}, " for a, b, value in ranges)
    print(f"\nstatic const struct unicode_range {name}[] = {{{rows}}};")
    print(f"const unicode_table unicode_{name} = {{{name}, OP_COUNT({name})}};")


if __name__ == "__main__":
    print("// Written by make_corrections.py.")
    print('#include "tools/text/tokenizer/unicode.h"')
    print_table("corrected_classes", corrected_classes(), "%d")
    print_table("lowercase_offsets", lowercase_offsets(), "%d")
    print_table("stand_ins", stand_ins(), "0x%04X")
