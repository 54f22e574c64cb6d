"""Talks to driver.c, and compares its answers with those of `tokenizers`."""

import json
import subprocess
from pathlib import Path

import pytest
from tokenizers import Tokenizer

DRIVER = Path("tests/tokenizer/driver").absolute()
INVALID, UNSUPPORTED, IO_ERROR = 1, 2, 3


class Refusal(Exception):
    def __init__(self, reply):
        super().__init__(reply["error"])
        self.status = reply["status"]


class Driver:
    def __init__(self, program=DRIVER):
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def ask(self, **request):
        self.process.stdin.write(json.dumps(request, ensure_ascii=False).encode() + b"\n")
        self.process.stdin.flush()
        reply = json.loads(self.process.stdout.readline())
        for result in reply if isinstance(reply, list) else [reply]:
            if isinstance(result, dict) and "error" in result:
                raise Refusal(result)
        return reply

    def load(self, source):
        """Takes a folder, or a tokenizer.json as text, as a dict or as a Tokenizer."""
        if isinstance(source, Path):
            return self.ask(folder=str(source))
        if isinstance(source, Tokenizer):
            source = source.to_str()
        return self.ask(json=source if isinstance(source, str) else json.dumps(source))

    def load_both(self, description):
        """Gives the oracle. It too reads the text, since that rounds Unigram's scores."""
        text = description if isinstance(description, str) else json.dumps(description)
        self.load(text)
        return Tokenizer.from_str(text)

    def encode(self, texts, **options):
        return self.ask(encode=texts, **options)

    def check_ids(self, oracle, texts, **options):
        special = not options.get("omit_special_tokens")
        oracle.encode_special_tokens = options.get("special_tokens_as_text", False)
        expected = [result.ids for result in oracle.encode_batch_fast(texts, False, special)]
        assert_same(texts, self.encode(texts, **options), expected)
        return expected

    def check_decoding(self, oracle, id_lists):
        for skip in (False, True):
            texts = self.ask(decode=id_lists, skip_special_tokens=skip)
            assert_same(id_lists, texts, oracle.decode_batch(id_lists, skip))


def assert_same(inputs, actual, expected):
    rows = zip(inputs, actual, expected, strict=True)
    wrong = sorted((row for row in rows if row[1] != row[2]), key=lambda row: len(str(row[0])))
    if wrong:
        given, ours, theirs = (ascii(part)[:500] for part in wrong[0])
        pytest.fail(f"{len(wrong)} differ, such as {given}: {ours}, not {theirs}", pytrace=False)


def refusal(call, *arguments, **options):
    with pytest.raises(Refusal) as caught:
        call(*arguments, **options)
    return caught.value
