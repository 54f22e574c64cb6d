"""pipit run on texts and pairs, and the example of semantic search."""

import subprocess

import numpy as np
import pytest

from tests.cli.harness import outputs, pipit, refusal, report
from tests.text.folders import (
    CLASSES,
    WEIGHTS,
    assert_close,
    logits,
    means,
    save_embedder,
    save_json,
    save_onnx,
    save_safetensors,
    sentences,
    token_vectors,
    unit,
)

TEXTS = sentences(30, 15)
LINES = "".join(text + "\n" for text in TEXTS)


@pytest.fixture
def model(tmp_path):
    return save_onnx(tmp_path / "model", "classes")


def logits_in(found):
    return [run["outputs"][0]["first_values"] for run in found["runs"]]


@pytest.mark.parametrize(
    ("problem", "scores"),
    [
        (None, lambda x: np.exp(x) / np.exp(x).sum()),
        ("multi_label_classification", lambda x: 1 / (1 + np.exp(-x))),
        ("regression", lambda x: x),
    ],
)
def test_best_classes(tmp_path, problem, scores):
    model = save_onnx(tmp_path, "classes", {"problem_type": problem})
    (run,) = report("run", model, "--text", "ferry boat", "--top=2")["runs"]
    expected = scores(logits("ferry boat"))
    best = np.argsort(-expected)[:2]
    assert [(c["index"], c["label"]) for c in run["classes"][0]] == [(i, CLASSES[i]) for i in best]
    assert_close([c["score"] for c in run["classes"][0]], expected[best])


def test_pairs(model):
    assert_close(outputs(model, "--text=w1 w2", "--text-pair=boat")[0], [logits("w1 w2", "boat")])
    assert_close(outputs(model, "--text=w1", "--text-pair=")[0], [logits("w1", "")])
    found = report("run", model, "--text=w1", "--text=w2", "--text-pair=w3", "--text-pair=w4")
    assert_close(logits_in(found), [logits("w1", "w3"), logits("w2", "w4")])
    found = report("run", model, "--text=ferry", "--lines=-", input=LINES)
    assert_close(logits_in(found), [logits("ferry", text) for text in TEXTS])
    assert [(run["text"], run["text_pair"]) for run in found["runs"]] == [
        ("ferry", t) for t in TEXTS
    ]
    found = report("run", model, "--text-pair=ferry", "--lines=-", input=LINES)
    assert_close(logits_in(found), [logits(text, "ferry") for text in TEXTS])


def test_a_tokenizer_that_gives_no_type_ids(model):
    save_json(model, "tokenizer_config.json", {"model_input_names": ["input_ids"]})
    (tokens,) = outputs(model, "--text=w1", "--text-pair=w2", "--tensor=t")[1]
    assert_close(tokens, WEIGHTS["types"][[0] * 5])


def test_lines_give_one_array_and_stay_text(model, tmp_path):
    done = pipit("run", model, "--lines=-", "--top=1", "--output-dir", tmp_path, input=LINES)
    assert_close(np.load(tmp_path / "output_0.npy"), [logits(text) for text in TEXTS])
    titles = [f"{i}: " + text.replace("\x1b", "\\x1b") for i, text in enumerate(TEXTS)]
    assert done.stdout.splitlines()[::2] == titles


def test_safetensors_in_batches_equal_each_pair_alone(tmp_path):
    model = save_safetensors(tmp_path, "bert_classes")
    arguments = ["run", model, "--text=w1 w2 w3 w4 w5 w6 w7 w8 w9", "--lines=-"]
    batched, alone = (report(*arguments, *more, input=LINES) for more in [[], ["--serial"]])
    assert_close(logits_in(batched), logits_in(alone))
    assert batched["truncated"] == alone["truncated"] == sum(len(t.split(" ")) > 8 for t in TEXTS)


def test_outputs_with_a_row_for_each_token(tmp_path):
    model, out = save_onnx(tmp_path / "model", "token_classes"), tmp_path / "out"
    done = pipit("run", model, "--text=boat", "--text=w1 w2", "--batch=2", "--output-dir", out)
    assert "row 1  boat" in done.stdout and "--batch has no effect" in done.stderr
    for index, text in enumerate(["boat", "w1 w2"]):
        expected = [token_vectors(text) @ WEIGHTS["classes"]]
        assert_close(np.load(out / str(index) / "output_0.npy"), expected)


def test_a_fixed_length_pads_and_cuts(tmp_path):
    model = save_onnx(tmp_path, declared="int32[1, 6]")
    assert_close(outputs(model, "--text=boat")[0][0, :3], token_vectors("boat"))
    assert_close(outputs(model, "--text", "w1 " * 9)[0][0], token_vectors("w1 " * 4))
    assert "1 of 1 text was cut to the model's 6" in pipit("run", model, "--text", "a " * 9).stderr


def test_other_inputs_are_given_by_name(tmp_path):
    model = save_onnx(tmp_path, "classes", more_inputs=", float[1] speed")
    assert "--input 'speed=FILE'" in refusal("run", model, "--text=boat")
    assert_close(outputs(model, "--text=boat", "--input=speed=1")[0], [logits("boat")])


def test_options_for_pictures_are_named(model, tmp_path):
    notices = pipit("run", model, "--text=a", "--crop=3", "--output-image", tmp_path / "a").stderr
    assert "--crop has no effect" in notices and "--output-image has no effect" in notices


def test_search_example(tmp_path):
    command = ["tools/examples/search", save_embedder(tmp_path), "ferry boat", *TEXTS]
    score, text = subprocess.check_output(command, text=True).removesuffix("\n").split(" ", 1)
    scores = unit(means(TEXTS)) @ unit(means(["ferry boat"]))[0]
    assert text == TEXTS[scores.argmax()] and float(score) == pytest.approx(scores.max(), abs=1e-4)
