"""pipit generate, and the other commands on a decoder."""

import json
import os
import pty
import select
import signal
import subprocess
import tty

import pytest

from tests.cli.harness import PIPIT, pipit, refusal, report
from tests.generate.folders import (
    END,
    SCRIPT,
    START,
    prompt_ids,
    save_chat_files,
    save_scripted,
    save_seeded,
)
from tests.generate.harness import chat
from tests.models import seeded, seeded_decoders
from tests.text.folders import VOCABULARY, save_json, save_tokenizer

CPU = ["--device", "cpu"]


@pytest.fixture
def scripted(tmp_path):
    return save_scripted(tmp_path)


@pytest.fixture
def model(tmp_path):
    return save_seeded(tmp_path)


def reply(folder, *arguments, count=12, **options):
    return report("generate", folder, *arguments, "--max-tokens", count, **options)


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_greedy_tokens_are_those_of_transformers(tmp_path, name):
    folder = save_tokenizer(seeded_decoders.save_decoder(tmp_path, name), special_tokens=False)
    ids = seeded_decoders.PROMPT[: seeded_decoders.GREEDY_FROM]
    got = reply(folder, " ".join(VOCABULARY[id] for id in ids), count=seeded_decoders.GREEDY_COUNT)
    assert got["prompt_ids"] == ids
    assert got["ids"] == seeded_decoders.answers()[f"{name}/greedy"].tolist()
    assert got["stop_reason"] == "max_tokens" and got["prompt_ms"] > 0 and got["token_ms"] > 0


def test_the_template_applies_unless_raw(model):
    got = reply(model, "a</s>", "--system", "é")
    assert got["prompt_ids"] == prompt_ids(chat("a</s>", system="é"))
    assert got["text"] == bytes(got["ids"]).decode()
    assert reply(model, "--raw", "a</s>")["prompt_ids"] == [*b"a", END]
    save_chat_files(model, chat_template="{{ 1 | wordcount }}")
    message = refusal("generate", model, "a")
    assert all(words in message for words in ["tokenizer_config.json", "'wordcount'", "--raw"])
    save_chat_files(model, chat_template=[])
    assert "--raw" in refusal("generate", model, "a")
    assert reply(model, "a", "--raw")["prompt_ids"] == [*b"a"]
    save_chat_files(model, chat_template=None)
    done = pipit("generate", model, "a", "--system", "b", "--max-tokens", 1, "--json")
    assert json.loads(done.stdout)["prompt_ids"] == [*b"a"]
    assert "--system has no effect without a chat template" in done.stderr


def test_stop_tokens_and_strings(scripted):
    def ending(*arguments, count=50):
        got = reply(scripted, "x", *arguments, count=count)
        return got["text"], len(got["ids"]), got["stop_reason"]

    whole = len(SCRIPT.encode()) + 1
    assert ending() == ending(count=whole) == (SCRIPT, whole, "stop_token")
    assert ending("--stop", "ok!") == (SCRIPT, whole, "stop_token")
    assert ending("--stop", "ok", "--stop", "猫\x1b") == ("Té", 7, "stop_string")
    assert ending(count=4) == ("Té\ufffd", 4, "max_tokens")
    assert pipit("generate", scripted, "x").stdout == SCRIPT + "\n"

    save_json(scripted, "generation_config.json", {"eos_token_id": [9, ord("[")]})
    assert ending() == ("Té猫\x1b", 8, "stop_token")
    save_json(scripted, "generation_config.json", {"eos_token_id": 9, "stop_strings": "k!"})
    assert ending()[2] == "stop_token"  # in a chat, so does the tokenizer's
    assert ending("--raw", count=whole + 1) == (SCRIPT + "T", whole + 1, "max_tokens")
    assert ending("--raw", "--stop", "</s>") == (SCRIPT, whole, "stop_string")
    save_json(scripted, "generation_config.json", {"stop_strings": ["é"]})
    assert ending() == ("T", 3, "stop_string")


def test_the_context(model):
    done = pipit("generate", model, "a" * 30, "--raw", "--context", 40, "--json")
    got = json.loads(done.stdout)
    assert (len(got["ids"]), got["stop_reason"]) == (10, "context")
    assert "context of 40 tokens is full" in done.stderr
    assert got["ids"] == reply(model, "a" * 30, "--raw", count=10)["ids"]
    full = reply(model, "a" * 256, "--raw")
    assert (full["ids"], full["text"], full["stop_reason"]) == ([], "", "context")
    message = refusal("generate", model, "a" * 41, "--raw", "--context", 40)
    assert all(words in message for words in ["41 tokens", "holds 40", "--context", "256"])
    assert "256" in refusal("generate", model, "a", "--context", 257)


def test_one_seed_gives_one_text(model):
    def ids(*arguments):
        return reply(model, "a", *arguments, count=30)["ids"]

    greedy, warm = ids(), ["--temperature", 3]
    drawn = ids(*warm, "--seed", 0)
    assert drawn == ids(*warm, "--seed", 0, "--threads", 1) != ids(*warm, "--seed", 1)
    assert ids(*warm) != ids(*warm)
    assert ids(*warm, "--top-k", 1) == ids(*warm, "--top-p", 1e-6) == greedy != drawn
    assert ids("--top-k", 0, "--seed", 2) == ids("--temperature", 1, "--top-k", 999, "--seed", 2)
    assert "--seed has no effect" in pipit("generate", model, "a", "--seed", 1).stderr

    settings = {"temperature": 3, "top_k": 7, "top_p": 0.8}
    expected = ids(*warm, "--top-k", 7, "--top-p", 0.8, "--seed", 4)
    save_json(model, "generation_config.json", settings | {"do_sample": True})
    assert ids("--seed", 4) == expected and ids("--temperature", 0) == greedy
    save_json(model, "generation_config.json", {"repetition_penalty": 100})
    assert len(set(ids())) > len(set(greedy))


def test_generation_config(model):
    def run(settings, *arguments):
        save_json(model, "generation_config.json", settings)
        done = pipit("generate", model, *arguments, "--raw", "--json")
        return json.loads(done.stdout), done.stderr

    quiet = {"num_beams": 1, "_from_model_config": True, "min_p": None, "pad_token_id": 3}
    got, notices = run(quiet | {"max_length": 7, "top_k": 50, "suppress_tokens": []}, "abc")
    assert len(got["ids"]) == 4 and "json sets" not in notices and "--max-tokens" in notices
    settings = {"max_new_tokens": 2, "max_length": 7, "num_beams": 4, "temperature": 0.6}
    got, notices = run(settings | {"bos_token_id": START}, "")
    assert len(got["ids"]) == 2 and got["prompt_ids"] == [START]
    assert "sets num_beams, which pipit does not" in notices and "without do_sample" in notices
    for key, value in [("top_p", 2), ("eos_token_id", "x"), ("do_sample", 1), ("top_k", 1.5)]:
        save_json(model, "generation_config.json", {key: value})
        assert f"generation_config.json: {key}" in refusal("generate", model, "a")


def test_standard_input(model):
    for text in ["é\nb", "é\nb\n", "\ufeffé\r\nb\r\n"]:
        assert reply(model, input=text, count=1)["prompt_ids"] == prompt_ids(chat("é\nb"))
    assert "holds no prompt" in refusal("generate", model, input="\n")
    assert "holds no prompt" in refusal("generate", model, stdin=subprocess.DEVNULL)
    assert "UTF-16" in refusal("generate", model, input="a\0b\0")
    assert "not UTF-8" in refusal("generate", model, input="\udce9", errors="surrogateescape")


def test_wrong_use(model, tmp_path):
    assert "in quotes" in refusal("generate", model, "a", "b", status=2)
    for option in ["--temperature=-1", "--top-p=0", "--top-p=2", "--stop=", "--weights=int2"]:
        assert option.split("=")[0] in refusal("generate", model, "a", option, status=2)
    assert "the prompt is not UTF-8" in refusal("generate", model, "\udcff")
    assert "no bos_token_id" in refusal("generate", model, "", "--raw")
    assert "bert" in refusal("generate", seeded.save_folder(tmp_path / "bert", "bert"), "a")
    small = save_chat_files(seeded_decoders.save_decoder(tmp_path / "small", "llama"))
    assert "only 40 tokens" in refusal("generate", small, "a")
    assert "limit" in refusal("generate", model, "a", "--memory-limit", "1K")
    with open("/dev/full", "w") as full:
        done = subprocess.run([PIPIT, "generate", model, "a"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"cannot write" in done.stderr
    (model / "tokenizer.json").unlink()
    assert "no tokenizer.json" in refusal("generate", model, "a")


class Terminal:
    def __init__(self, *arguments):
        self.ours, theirs = pty.openpty()
        modes = tty.tcgetattr(theirs)
        modes[tty.LFLAG] &= ~tty.ECHO
        modes[tty.OFLAG] &= ~tty.OPOST
        tty.tcsetattr(theirs, tty.TCSANOW, modes)
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        self.process = start("generate", *arguments, **streams)
        os.close(theirs)
        self.read_turn()

    def read_turn(self):
        seen = b""
        while not seen.endswith(b"\n> "):
            assert select.select([self.ours], [], [], 60)[0], seen
            seen += os.read(self.ours, 1)
        return seen.decode().removesuffix("\n> ")

    def say(self, line):
        os.write(self.ours, line.encode() + b"\n")
        return self.read_turn()

    def end(self):
        os.write(self.ours, b"\x04")
        status = self.process.wait(60)
        os.close(self.ours)
        return status


def start(*arguments, **streams):
    """Bazel's tests ignore SIGINT, and their children would too."""
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([PIPIT, *map(str, arguments)], **streams)
    signal.signal(signal.SIGINT, usual)
    return process


def test_a_chat_at_a_terminal(model):
    terminal = Terminal(model, "--max-tokens", 9, "--system", "s")
    first = terminal.say("one")
    assert "the context holds 256" in terminal.say("long" * 70)
    second = terminal.say("two")
    assert terminal.end() == 0
    assert first == reply(model, "one", "--system", "s", count=9)["text"]
    whole = f"<s>ss</s><s>uone</s><s>a{first}</s><s>utwo</s><s>a"
    assert second == reply(model, whole, "--raw", count=9)["text"]


def test_a_terminal_gets_no_control_characters(scripted):
    terminal = Terminal(scripted)
    assert terminal.say("x") == SCRIPT.replace("\x1b", "\\x1b")
    assert terminal.end() == 0


def test_ctrl_c(tmp_path):
    arguments = [save_seeded(tmp_path, 200_000), "--context", 200_000, *CPU]
    with start("generate", *arguments, "a", stdout=subprocess.PIPE, bufsize=0) as process:
        first = process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        text = first + process.stdout.read()
    assert process.returncode == -signal.SIGINT and text.endswith(b"\n")

    terminal = Terminal(*arguments)
    for _ in range(2):
        os.write(terminal.ours, b"a\n")
        os.read(terminal.ours, 1)
        terminal.process.send_signal(signal.SIGINT)
        assert "pipit:" not in terminal.read_turn()
    assert terminal.end() == 0


def test_the_example_chats(scripted):
    done = subprocess.run(["tools/examples/chat", scripted], input=b"a\nb\n", capture_output=True)
    assert (done.returncode, done.stdout.decode()) == (0, (SCRIPT + "\n") * 2)


def test_quantised_weights(tmp_path):
    folder = save_seeded(tmp_path)
    sizes = [
        report("bench", folder, *CPU, "--runs", 1, *weights)["planned_weight_bytes"]
        for weights in [[], ["--weights", "int8"], ["--weights", "int4"]]
    ]
    assert sizes[0] > sizes[1] > sizes[2]
    assert len(reply(folder, "a", "--weights", "int4")["ids"]) == 12


def test_bench_needs_no_tokenizer(tmp_path):
    folder = seeded_decoders.save_decoder(tmp_path, "llama", max_position_embeddings=600)
    save_json(folder, "generation_config.json", {"eos_token_id": list(range(40))})
    got = report("bench", folder, "--runs", 1)
    assert [got[key] for key in ["position", "tokens", "prompt_tokens"]] == [0, 128, 512]
    assert got["prompt_ms"] > 0 and got["token_ms"] > 0 and got["kernels"] > 0
    got = report("bench", folder, "--runs", 2, "--position", 90, "--context", 100)
    assert [got[key] for key in ["position", "tokens", "prompt_tokens"]] == [90, 9, 99]
    assert "context of 600" in refusal("bench", folder, "--position", 599)
    assert "token_ms" not in report("bench", folder, "--runs", 1, "--shape", "tokens=1x4")
    assert "bert" in refusal("bench", seeded.save_folder(tmp_path / "b", "bert"), "--position", 1)


def test_the_tools_see_a_decoder(model):
    for shape in [], ["--shape", "tokens=1x20"]:
        steps = report("info", model, "--plan", *shape)["steps"]
        assert sum(step["op"] == "pipit.CachedAttention" for step in steps) == 2
        pipit("verify", model, *shape, "--context", 32)
    pipit("verify", model, "--runs", 3)
    assert "CachedAttention" in pipit("profile", model, "--position", 200).stdout
    assert "holds 256" in refusal("profile", model, "--position", 256)
    if report("devices")["built_with_cuda"]:
        problems = report("compare", model, "--plan")["problems"]
        assert "1x264x64 rms" in [problem["name"] for problem in problems]
