"""Models built from safetensors give the answers of transformers, however they were saved."""

import json

import numpy as np
import pytest

from tests.cli.harness import (
    assert_same,
    identity,
    noise,
    outputs,
    pipit,
    refusal,
    report,
    save_array,
    save_image,
)
from tests.models.seeded import (
    CASES,
    answers,
    header_and_data,
    narrowed,
    safetensors_file,
    save_folder,
    seeded_inputs,
    seeded_weights,
)


def bindings(folder, inputs):
    return [
        f"--input={name}={save_array(folder, array, f'{name}.npy')}"
        for name, array in inputs.items()
    ]


def run(folder, name, *options):
    return outputs(folder, *bindings(folder, seeded_inputs(name)), "--device", "cpu", *options)


def expected(name):
    found = answers().items()
    return {key.partition("/")[2]: array for key, array in found if key.startswith(f"{name}/")}


def assert_right(got, name):
    for array, answer in zip(got, expected(name).values(), strict=True):
        np.testing.assert_allclose(array, answer, rtol=1e-5, atol=2e-5, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_answers_of_transformers(tmp_path, name):
    assert_right(run(save_folder(tmp_path, name), name), name)
    ports = report("info", tmp_path)
    assert [port["name"] for port in ports["inputs"]] == list(seeded_inputs(name))
    assert [port["name"] for port in ports["outputs"]] == list(expected(name))


def test_shards(tmp_path):
    assert_right(run(save_folder(tmp_path, "bert", shards=3), "bert"), "bert")


@pytest.mark.parametrize(
    ("name", "rename"),
    [
        ("bert", lambda name: f"bert.{name}"),
        ("bert_classes", lambda name: name.removeprefix("bert.")),
        ("resnet_basic", lambda name: name.removeprefix("resnet.")),
        (
            "bert",
            lambda name: name.replace("Norm.weight", "Norm.gamma").replace("rm.bias", "rm.beta"),
        ),
    ],
)
def test_other_names_of_weights(tmp_path, name, rename):
    weights = {rename(tensor): array for tensor, array in seeded_weights(name).items()}
    weights["embeddings.position_ids"] = np.arange(20)[None]
    assert_right(run(save_folder(tmp_path, name, weights), name), name)


@pytest.mark.parametrize(("name", "misalignment"), [("bert", 1), ("dinov2", 2), ("resnet", 7)])
def test_unaligned_data(tmp_path, name, misalignment):
    file = safetensors_file(*header_and_data(seeded_weights(name)), misalignment)
    (save_folder(tmp_path, name) / "model.safetensors").write_bytes(file)
    assert_right(run(tmp_path, name), name)


@pytest.mark.parametrize("name", ["bert", "mpnet", "dinov2_swiglu", "resnet"])
@pytest.mark.parametrize("kind", ["float16", "bfloat16"])
def test_16_bit_weights_give_what_their_values_give_in_32_bits(tmp_path, name, kind):
    narrow, wide = narrowed(seeded_weights(name), kind)
    narrow_folder = save_folder(tmp_path / "narrow", name, narrow)
    wide_folder = save_folder(tmp_path / "wide", name, wide)
    for got, wanted in zip(run(narrow_folder, name), run(wide_folder, name), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5, strict=True)
    narrow_steps = steps(narrow_folder, "--device", "cpu")
    if "input_ids" in seeded_inputs(name):
        narrow_steps.remove("Cast")  # of the words' rows, in place of their whole table
    assert narrow_steps == steps(wide_folder, "--device", "cpu")


def steps(folder, *options):
    return [step["op"] for step in report("info", folder, "--plan", *options)["steps"]]


def test_a_config_as_windows_saves_it(tmp_path):
    config = CASES["bert"][0] | {"pruned_heads": {}, "is_decoder": False, "hidden_act": None}
    text = "\ufeff" + json.dumps(config, indent=1).replace("\n", "\r\n")
    (save_folder(tmp_path, "bert") / "config.json").write_bytes(text.encode())
    assert_right(run(tmp_path, "bert"), "bert")


def test_onnx_wins(tmp_path):
    identity(save_folder(tmp_path, "bert"), "float[3]", "onnx/model.onnx")
    assert report("info", tmp_path)["inputs"][0]["name"] == "x"


@pytest.mark.parametrize("name", ["bert", "roberta", "mpnet", "vit", "dinov2"])
def test_each_layer_fuses(tmp_path, name):
    options = ["--device", "cpu"] + ["--shape", "input_ids=2x9"] * (name not in ("vit", "dinov2"))
    one = steps(save_folder(tmp_path, name, num_hidden_layers=1), *options)
    two = steps(save_folder(tmp_path, name), *options)
    assert two.count("pipit.Attention") == 2
    assert len(two) - len(one) == 7  # four products, two norms and attention


@pytest.mark.parametrize(("name", "longest"), [("bert", 20), ("roberta", 18), ("mpnet", 18)])
def test_a_text_past_the_last_position(tmp_path, name, longest):
    save_folder(tmp_path, name)
    names = [f"--input={key}={1 + 4 * (key == 'input_ids')}" for key in seeded_inputs(name)]
    pipit("run", tmp_path, *names, "--shape", f"input_ids=1x{longest}")
    message = refusal("run", tmp_path, *names, "--shape", f"input_ids=1x{longest + 1}")
    assert "position_embeddings" in message


def test_a_mask_of_another_shape(tmp_path):
    inputs = seeded_inputs("distilbert")
    inputs["attention_mask"] = inputs["attention_mask"][:, :1]
    save_folder(tmp_path, "distilbert")
    assert "attention_mask" in refusal("run", tmp_path, *bindings(tmp_path, inputs))


def classifier(folder):
    save_folder(folder, "resnet_basic")
    processor = {"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def test_photos_get_their_classes_in_one_batch(tmp_path):
    model = classifier(tmp_path / "model")
    photos = [save_image(tmp_path, noise(50, 40 + i, i), f"{i}.png") for i in range(3)]
    done = pipit("run", model, *photos, "--batch", 3, "--json")
    assert "--batch" not in done.stderr and "centre crop 32x32" in done.stderr
    runs = json.loads(done.stdout)["runs"]
    for photo, together in zip(photos, runs, strict=True):
        (alone,) = report("run", model, photo)["runs"]
        assert {each["label"] for each in alone["classes"][0]} == {"ash", "birch", "cedar"}
        scores = [[each["score"] for each in run["classes"][0]] for run in (alone, together)]
        np.testing.assert_allclose(*scores, atol=1e-5)


@pytest.mark.parametrize(
    ("command", "options"), [("bench", ["--runs", 1]), ("profile", []), ("verify", [])]
)
def test_commands_seed_a_picture_of_the_processors_size(tmp_path, command, options):
    done = pipit(command, classifier(tmp_path), "--device", "cpu", *options)
    assert "seeded float32 1x3x32x32" in done.stderr


def test_one_shape_sizes_every_input_of_a_text(tmp_path):
    done = pipit("verify", save_folder(tmp_path, "bert"), "--shape", "input_ids=2x7")
    assert done.stderr.count("seeded int64 2x7") == 3


def test_the_weights_are_not_written_over(tmp_path):
    shard = save_folder(tmp_path, "vit", shards=2) / "model-00002-of-00002.safetensors"
    for file in (shard, tmp_path / "model.safetensors.index.json"):
        before = np.fromfile(file, np.uint8)
        assert "would overwrite" in refusal("profile", tmp_path, "--trace", file)
        assert_same(np.fromfile(file, np.uint8), before)
