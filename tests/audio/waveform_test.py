"""Reading recordings, seen through `pipit run`, and writing them."""

import json
import os

import numpy as np
import pytest

from tests.audio.recordings import FORMATS, RATE, levels, load_wav, save_as, save_wav, sound
from tests.cli.harness import identity, outputs, pipit, refusal, report, save_array, save_model

SOUND = levels(sound(0.5)).astype(np.float32) / 32768


@pytest.fixture
def model(tmp_path):
    return identity(tmp_path, "float[batch, samples]")


def error_of(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_sound(tmp_path, model, kind):
    one = sound(0.5, 48000)
    path = save_as(tmp_path, kind, np.stack([1.5 * one, 0.5 * one], axis=1), 48000)
    [[got]] = outputs(model, path.rename(tmp_path / "no extension"), "--sample-rate", RATE)
    lossy = kind in ["8.wav", "ogg", "opus", "mp3"]
    assert error_of(got, SOUND) < (0.15 if lossy else 1e-3)


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (11025, 2), (44100, 6), (192000, 1)])
def test_any_rate_and_channels(tmp_path, model, rate, channels):
    path = save_wav(tmp_path / "x.wav", np.tile(sound(2, rate)[:, None], channels), rate)
    assert error_of(outputs(model, path, "--sample-rate", RATE)[0][0], sound(2)) < 5e-3


@pytest.mark.parametrize(
    ("declaration", "arrange"),
    [
        ("float[N]", lambda pair: pair.mean(1)),
        ("double[1, 1, N]", lambda pair: pair.mean(1)[None, None]),
        ("float[B, N, 1]", lambda pair: pair.mean(1)[None, :, None]),
        ("float[B, C, N]", lambda pair: pair.mean(1)[None, None]),
        ("float[1, 2, N]", lambda pair: pair.T[None]),
        ("float[1, N, 2]", lambda pair: pair[None]),
        ("float[1, 9000]", lambda pair: np.pad(pair.mean(1), (0, 1000))[None]),
        ("float[1, 2, 100]", lambda pair: pair.T[None, :, :100]),
    ],
)
def test_shapes(tmp_path, declaration, arrange):
    pair = np.stack([SOUND, SOUND[::-1]], axis=1)
    model, path = identity(tmp_path, declaration), save_wav(tmp_path / "x.wav", pair)
    done = pipit("run", model, path, "--output-dir", tmp_path, "--output-audio", tmp_path / "y.wav")
    got = np.load(tmp_path / "output_0.npy")
    assert got.shape == arrange(pair).shape and (got == arrange(pair)).all()
    assert ("takes only the first" in done.stderr) == ("100]" in declaration)
    assert "give the model's with --sample-rate" in done.stderr
    written, rate = load_wav(tmp_path / "y.wav")
    expected = pair if "2" in declaration else got.reshape(-1, 1)
    np.testing.assert_allclose(written, expected[: len(written)], atol=1e-4)
    assert (rate, written.size) == (RATE, got.size)


def test_a_folder_gives_the_rate_and_the_normalisation(tmp_path, model):
    settings = {"feature_extractor_type": "Wav2Vec2FeatureExtractor", "do_normalize": True}
    (tmp_path / "preprocessor_config.json").write_text(
        json.dumps(settings | {"sampling_rate": 8000})
    )
    [[got]] = outputs(tmp_path, save_wav(tmp_path / "x.wav", SOUND))
    expected = sound(0.5, 8000)
    assert error_of(got, (expected - expected.mean()) / expected.std()) < 5e-3


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"\0\0\0\x20ftypM4A " + bytes(99), "an M4A file"),
        (b"\0\0\0\x20ftypisom" + bytes(99), "an MP4 video"),
        (b"\x1a\x45\xdf\xa3" + bytes(99), "WebM"),
        (b"RIFF\0\1\0\0AVI LIST" + bytes(99), "an AVI video"),
        (b"RIFF\0\1\0\0WAVEfmt ", "a WAV file that is cut off"),
    ],
)
def test_other_formats_are_named(tmp_path, model, content, words):
    path = tmp_path / "my talk.m4a"
    path.write_bytes(content)
    message = refusal("run", model, path)
    assert message.count(str(path)) == 2 and words in message
    assert f"ffmpeg -i '{path}' -vn " in message


@pytest.mark.parametrize("kind", ["wav", "flac", "ogg", "mp3"])
def test_a_file_that_is_cut_off_gives_what_it_has(tmp_path, model, kind):
    noise = np.random.default_rng(0).normal(0, 0.1, 4 * RATE)
    path = save_as(tmp_path, kind, noise)
    [[whole]] = outputs(model, path)
    os.truncate(path, path.stat().st_size * 3 // 4)
    [[part]] = outputs(model, path)
    assert RATE < len(part) < len(whole)
    np.testing.assert_allclose(part, whole[: len(part)], atol=1e-5)


def test_an_mp3_that_does_not_state_its_length_is_read_whole(tmp_path, model):
    loud_then_quiet = np.pad(np.random.default_rng(0).normal(0, 0.2, RATE), (0, 9 * RATE))
    path = save_as(tmp_path, "mp3", loud_then_quiet)
    data = path.read_bytes()
    frames = data[data.index(data[:2], data.index(b"Xing") + 160) :]
    path.write_bytes(b"ID3\3\0\0\0\0\0\4" + bytes(40) + frames)
    assert outputs(model, path)[0].shape[1] >= 10 * RATE


@pytest.mark.parametrize("kind", ["ogg", "mp3"])
def test_joined_files_are_told_of(tmp_path, model, kind):
    noise = np.random.default_rng(0).normal(0, 0.1, 8 * RATE)
    path = save_as(tmp_path, kind, noise)
    assert "warning" not in pipit("run", model, path).stderr
    path.write_bytes(path.read_bytes() + save_as(tmp_path, kind, noise).read_bytes())
    assert "after 8.00 s, and the file holds more" in pipit("run", model, path).stderr


def test_wrong_recordings(tmp_path, model):
    assert "no samples" in refusal("run", model, save_wav(tmp_path / "x.wav", SOUND[:0]))
    path = save_as(tmp_path, "float.wav", np.r_[SOUND, np.inf])
    assert "the sample at 0.500 s is inf" in refusal("run", model, path, "--sample-rate", 8000)
    path = save_wav(tmp_path / "x.wav", SOUND, 1)
    assert "1 Hz, which is too far" in refusal("run", model, path, "--sample-rate", RATE)
    assert "no waveform" in refusal("run", "builtin", path)


@pytest.mark.parametrize(
    ("file", "package"), [("libsndfile.so.1", "libsndfile1"), ("libsoxr.so.0", "libsoxr0")]
)
def test_a_missing_library_is_named(tmp_path, model, file, package):
    (tmp_path / file).touch()
    arguments = ["run", model, save_wav(tmp_path / "x.wav", SOUND), "--sample-rate", 8000]
    message = refusal(*arguments, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert f"install the package {package}" in message


@pytest.mark.parametrize("extension", ["WAV", "flac", "ogg", "opus", "mp3"])
def test_writing(tmp_path, model, extension):
    path = tmp_path / f"y.{extension}"
    arguments = [save_array(tmp_path, SOUND), "--output-audio", path, "--sample-rate", RATE]
    assert report("run", model, *arguments)["runs"][0]["output_audio"] == str(path)
    assert error_of(outputs(model, path)[0][0], SOUND) < 0.15


def test_a_voices_rate_and_clipping(tmp_path):
    graph = """(float[1, 1, 1, N] x) => (int64[4] size, float[1, 1, 1, N] y) {
        size = Shape(x)
        y = Add(x, x)
    }"""
    model, ramp = save_model(tmp_path, graph), np.linspace(-1, 1, 99, dtype="f")
    arguments = ["run", model, save_array(tmp_path, ramp.reshape(1, 1, 1, -1)), "--output-audio"]
    assert "nothing gives the model's sample rate" in pipit(*arguments, tmp_path / "y.wav").stderr
    (tmp_path / "model.onnx.json").write_text('{"audio": {"sample_rate": 22050}}')
    assert "reaches 2, and is clipped" in pipit(*arguments, tmp_path / "y.wav").stderr
    written, rate = load_wav(tmp_path / "y.wav")
    np.testing.assert_allclose(written[:, 0], np.clip(2 * ramp, -1, 1), atol=1e-4)
    assert rate == 22050
    assert "at 22050 Hz" in refusal(*arguments, tmp_path / "y.opus")
    assert not list(tmp_path.glob("*.opus")) and not list(tmp_path.glob(".*"))


def test_several_recordings_get_a_file_each(tmp_path, model):
    files = [
        save_wav(tmp_path / f"{name}.wav", SOUND[:size]) for name, size in [("a", 50), ("b", 70)]
    ]
    pipit("run", model, *files, "--output-audio", tmp_path / "y.wav")
    assert [len(load_wav(tmp_path / f"y-{name}.wav")[0]) for name in "ab"] == [50, 70]


def test_nothing_is_lost_in_writing(tmp_path, model):
    path = save_wav(tmp_path / "x.wav", SOUND)
    before = path.read_bytes()
    assert "would overwrite" in refusal("run", model, path, "--output-audio", path)
    assert ".wav, .flac" in refusal("run", model, path, "--output-audio", tmp_path / "y.m4a")
    nan = save_array(tmp_path, np.full(20, np.nan, "f"))
    assert "holds nan" in refusal("run", model, nan, "--output-audio", path)
    picture = save_array(tmp_path, np.zeros((20, 20), "f"))
    assert "waveform's shape" in refusal("run", model, picture, "--output-audio", path)
    assert path.read_bytes() == before
    assert "--sample-rate has no effect" in pipit("run", model, nan, "--sample-rate", 1).stderr
