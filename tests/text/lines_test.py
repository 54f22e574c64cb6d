"""pipit tokenize, and the text files that all three text commands read."""

import json
import os
import pty
import subprocess
import time

import numpy as np
import pytest

from tests.cli.harness import PIPIT, pipit, refusal, report
from tests.text.folders import (
    VOCABULARY,
    assert_close,
    ids_of,
    means,
    save_embedder,
    save_tokenizer,
    sentences,
    unit,
)

LINES = ["ferry é", "", " ", "boat", ""]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_embedder(tmp_path_factory.mktemp("model"))


def save(folder, content):
    (folder / "lines.txt").write_bytes(content)
    return folder / "lines.txt"


def ids_in(model, *arguments, **options):
    return [text["ids"] for text in report("tokenize", model, *arguments, **options)["texts"]]


def test_tokenize_needs_no_weights_and_never_cuts(tmp_path):
    texts = ['boats \x1b " \\ é', "", "w1 " * 600]
    found = report("tokenize", save_tokenizer(tmp_path), *texts)["texts"]
    assert found[0]["tokens"] == ["[CLS]", "boat", "##s", "\x1b", '"', "\\", "é", "[SEP]"]
    assert found[0]["ids"] == [VOCABULARY.index(token) for token in found[0]["tokens"]]
    assert [text["ids"] for text in found[1:]] == [ids_of(text) for text in texts[1:]]
    assert (
        pipit("tokenize", tmp_path, "--", "-1 \x1b").stdout == "2 1 15 3\t[CLS] [UNK] \\x1b [SEP]\n"
    )


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_row_n_is_line_n_however_the_file_was_saved(model, tmp_path, mark, end):
    text = mark + "".join(line + end for line in LINES)
    expected = [ids_of(line) for line in LINES]
    assert ids_in(model, "--lines", save(tmp_path, text.encode())) == expected
    assert ids_in(model, "--lines", "-", input=text + "w1") == [*expected, ids_of("w1")]
    matches = report("embed", model, "--lines=-", "--query=a", input=text)["matches"]
    written = [(index, line) for index, line in enumerate(LINES) if line.strip()]
    assert sorted((m["index"], m["text"]) for m in matches) == written


def test_odd_bytes_stay_in_their_line_and_are_named(model):
    done = pipit("embed", model, "--lines=-", "--query=a", "--json", input="a\0b\nc\rd\u2028e\n")
    assert {m["text"] for m in json.loads(done.stdout)["matches"]} == {"a\0b", "c\rd\u2028e"}
    assert "line 1 of standard input holds a NUL" in done.stderr
    assert "line 2 of standard input holds a carriage return" in done.stderr


@pytest.mark.parametrize("command", ["tokenize", "embed", "run"])
def test_invalid_utf8_names_its_line(model, tmp_path, command):
    path = save(tmp_path, "boat\n\ncafé\n".encode("cp1252"))
    found = report(command, model, "--lines", path, status=1)
    assert "lines.txt: line 3 is not UTF-8" in found["error"]
    assert not found.get("texts") and not found.get("embeddings") and not found.get("runs")
    assert "line 1" in refusal(command, model, "--lines", save(tmp_path, "a".encode("utf-16")))
    text = ["--text"] * (command == "run") + [os.fsdecode(b"\xff")]
    assert "is not UTF-8" in refusal(command, model, *text)


def test_a_failure_leaves_the_earlier_output(model, tmp_path):
    (tmp_path / "out.npy").write_text("earlier")
    command = [PIPIT, "embed", model, "--lines=-", "--output", tmp_path / "out.npy"]
    done = subprocess.run(command, input=b"\n" * 20_000 + b"\xff", capture_output=True)
    assert done.returncode == 1 and b"line 20001" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_files_that_hold_no_lines(model, tmp_path):
    assert "No such file" in refusal("embed", model, "--lines", tmp_path / "absent")
    assert "Is a directory" in refusal("embed", model, "--lines", tmp_path)
    for content in [b"", b"\xef\xbb\xbf"]:
        arguments = ["--lines", save(tmp_path, content), "--output", tmp_path / "out.npy"]
        assert report("embed", model, *arguments)["embeddings"] == []
        assert np.load(tmp_path / "out.npy").shape == (0, 6)


def test_rows_continue_across_chunks(model, tmp_path):
    kinds = sentences(50, 8)
    order = np.random.default_rng(0).integers(len(kinds), size=40_000)
    path = save(tmp_path, "".join(kinds[i] + "\n" for i in order).encode() + b"w7 w7 w7")
    arguments = ["--lines", path, "--output", tmp_path / "out.npy", "--query=w7 w7 w7"]
    assert report("embed", model, *arguments)["matches"][0]["index"] == 40_000
    assert_close(np.load(tmp_path / "out.npy")[:-1], unit(means(kinds))[order])


def test_a_huge_line(model, tmp_path):
    path = save(tmp_path, b"boat " * 400_000 + b"\n" + b"w" * 2_000_000)
    found = report("embed", model, "--lines", path)
    assert found["truncated"] == 1
    assert_close(found["embeddings"], unit(means(["boat " * 100, "?"])))


def test_a_terminal_gets_each_answer_at_once(model):
    ours, theirs = pty.openpty()
    command = [PIPIT, "tokenize", model, "--lines=-"]
    with subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE) as child:
        os.write(ours, b"boat\n")
        assert child.stdout.readline() == b"2 8 3\t[CLS] boat [SEP]\n"
        os.write(ours, b"\x04")
    os.close(ours)
    os.close(theirs)
    assert child.returncode == 0


def test_long_work_draws_a_bar_on_a_terminal(model, tmp_path):
    ours, theirs = pty.openpty()
    command = [PIPIT, "tokenize", model, "--lines", save(tmp_path, b"boat\n" * 20_000)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs) as child:
        child.stdout.readline()
        time.sleep(0.25)  # the first chunk waits for its reader, and so takes long
        child.stdout.read()
    os.close(theirs)
    assert b"] 16384/20000" in os.read(ours, 4096)
    os.close(ours)


def test_full_standard_output(model):
    with open("/dev/full", "w") as full:
        done = subprocess.run([PIPIT, "embed", model, "a"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and done.stderr.count(b"standard output") == 1


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("embed m", "TEXT, or --lines"),
        ("tokenize m a --lines f", "not both"),
        ("tokenize m -1", "put -- before"),
        ("tokenize m a --query b", "does not take --query"),
        ("embed m a --labels f", "does not take --labels"),
        ("run m --output f", "does not take --output"),
        ("run m --text-pair a", "needs --text"),
        ("run m --text two words", "unexpected argument 'words'"),
        ("run m --text a --text-pair b --lines f", "--lines goes with"),
        ("run m --text a --text-pair b --text-pair c", "one for each --text"),
    ],
)
def test_wrong_usage(line, words):
    assert words in refusal(*line.split(), status=2)
