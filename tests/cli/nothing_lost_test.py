"""No command writes over a file that it reads, and no old result passes for a new one."""

import os

import numpy as np
import onnx
import pytest

from tests.cli.harness import (
    assert_same,
    identity,
    noise,
    parse_model,
    pipit,
    refusal,
    report,
    save_array,
    save_image,
    save_model,
)

TWO_OUTPUTS = "(float[1] x) => (float[1] y, float[1] z) {y = Neg(x) z = Abs(x)}"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def refused_with_no_change(folder, *arguments):
    before = contents(folder)
    message = refusal(*arguments, cwd=folder)
    assert contents(folder) == before
    return message


@pytest.fixture
def project(tmp_path):
    """A model's folder with external weights, a photo, labels, and links to the photo."""
    model = parse_model("(float[1,3,H,W] x) => (float[1,3,H,W] y) {y = Mul(x, k)}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1]), "k"))
    (tmp_path / "hub").mkdir()
    onnx.save(
        model,
        tmp_path / "hub/model.onnx",
        save_as_external_data=True,
        location="weights",
        size_threshold=0,
    )
    for name in "config.json", "preprocessor_config.json":
        (tmp_path / "hub" / name).write_text("{}")
    (tmp_path / "labels").write_text("a\nb\nc\nd\n")
    os.link(save_image(tmp_path, noise(4, 4), "a.png"), tmp_path / "hard.png")
    (tmp_path / "soft.png").symlink_to("a.png")
    (tmp_path / "here").symlink_to(".")
    return tmp_path


READ = ["a.png", "./a.png", "hub/../a.png", "here/a.png", "hard.png", "soft.png"]
READ += ["hub/model.onnx", "hub/weights", "hub/config.json", "hub/preprocessor_config.json"]


@pytest.mark.parametrize("path", [*READ, "labels", "new/../a.png"])
def test_output_image(project, path):
    options = "--labels=labels", "--output-dir=new", "--output-image", path
    message = refused_with_no_change(project, "run", "hub", "a.png", *options)
    assert "--output-image would overwrite" in message


@pytest.mark.parametrize("path", READ)
def test_trace(project, path):
    message = refused_with_no_change(project, "profile", "hub", "--input=x=a.png", "--trace", path)
    assert "--trace would overwrite" in message


def test_page(project):
    if not report("devices")["built_with_cuda"]:
        pytest.skip("this build has no CUDA kernels")
    message = refused_with_no_change(project, "compare", "hub/model.onnx", "--html=hub/weights")
    assert "--html would overwrite" in message


def test_a_picture_that_is_not_read_is_replaced(project):
    (project / "hub/out.png").write_text("old")
    pipit("run", "hub", "a.png", "--output-image=hub/out.png", cwd=project)
    assert (project / "hub/out.png").read_bytes().startswith(b"\x89PNG")


def test_the_picture_of_one_file_spares_another(project):
    (project / "in").mkdir()
    for name in "cat.png", "mask-cat.png":
        save_image(project / "in", noise(4, 4), name)
    message = refused_with_no_change(project, "run", "hub", "in", "--output-image=in/mask.png")
    assert "would overwrite in/mask-cat.png" in message


@pytest.mark.parametrize("folder", ["out", "new/../out"])
@pytest.mark.parametrize("index, words", [(0, "would overwrite"), (1, "this command reads it")])
def test_a_result_that_is_now_an_input(tmp_path, folder, index, words):
    two = save_model(tmp_path, TWO_OUTPUTS, "two.onnx")
    pipit("run", two, "--input=x=1", "--output-dir", tmp_path / "out")
    arguments = identity(tmp_path, "float[1]"), f"out/output_{index}.npy", "--output-dir", folder
    assert words in refused_with_no_change(tmp_path, "run", *arguments)


@pytest.mark.parametrize("several", [False, True])
def test_stale_results_are_removed(tmp_path, several):
    files = [
        save_array(tmp_path, np.float32([2]), name) for name in ["a.npy", "b.npy"][: 1 + several]
    ]
    options = *files, "--output-dir", tmp_path / "out"
    pipit("run", save_model(tmp_path, TWO_OUTPUTS, "two.onnx"), *options)
    folder = tmp_path / ("out/b" if several else "out")
    others = ["notes.txt", "output_01.npy", "output_1.npy.txt", "output_best.npy"]
    for name in others:
        (folder / name).write_bytes((folder / "output_1.npy").read_bytes())
    assert "output_1.npy" in pipit("run", identity(tmp_path, "float[1]"), *options).stderr
    assert set(os.listdir(folder)) == {"output_0.npy", *others}
    assert_same(np.load(folder / "output_0.npy"), np.float32([2]))


def test_a_file_that_fails_keeps_no_old_result(tmp_path):
    files = [save_array(tmp_path, np.float32([2]), name) for name in ["a.npy", "b.npy"]]
    arguments = "run", identity(tmp_path, "float[1]"), *files, "--output-dir", tmp_path / "out"
    pipit(*arguments)
    files[0].write_text("damaged")
    pipit(*arguments, status=1)
    assert list((tmp_path / "out").rglob("*.npy")) == [tmp_path / "out/b/output_0.npy"]


@pytest.mark.parametrize("shape", [(), (3,), (2, 3)])
def test_the_users_own_arrays_are_kept(tmp_path, shape):
    mine = save_array(tmp_path, np.ones(shape), "output_1.npy")
    arguments = "run", identity(tmp_path, "float"), "--input=x=1", "--output-dir=."
    assert "pipit did not write it" in refused_with_no_change(tmp_path, *arguments)
    content = mine.rename(tmp_path / "output_0.npy").read_bytes()
    assert "output_0.npy.~1~" in pipit(*arguments, cwd=tmp_path).stderr
    pipit(*arguments, cwd=tmp_path)
    assert [path.read_bytes() for path in tmp_path.glob("*~")] == [content]
    assert_same(np.load(tmp_path / "output_0.npy"), np.float32(1))
