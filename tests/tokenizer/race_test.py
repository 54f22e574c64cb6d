"""The race against `tokenizers` runs, and notices wrong ids."""

import subprocess
import sys

from tests.tokenizer import kinds


def race(program, folder):
    (folder / "tokenizer.json").write_text(kinds.text_of("bert"))
    (folder / "lines.txt").write_text("The quick fox\n\nnaïve 猫\n")
    script = "tools/bench/tokenizer_race.py"
    command = [sys.executable, script, program, folder / "lines.txt", folder, "--rounds=1"]
    return subprocess.run(command, capture_output=True, text=True)


def test_each_folder_gets_a_row(tmp_path):
    done = race("tools/bench/tokenize_lines", tmp_path)
    assert done.returncode == 0, done.stderr
    name, *figures = done.stdout.splitlines()[2].strip("| ").split(" | ")
    assert name == tmp_path.name and len([float(figure) for figure in figures]) == 4


def test_wrong_ids_end_the_race(tmp_path):
    wrong = tmp_path / "wrong"
    wrong.write_text("#!/bin/sh\necho 1 1 1 1\n")
    wrong.chmod(0o755)
    assert "the ids differ" in race(wrong, tmp_path).stderr
