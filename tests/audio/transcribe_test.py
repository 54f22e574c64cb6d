"""`pipit transcribe`: its results, its files and its refusals."""

import json
import os
import subprocess

import numpy as np
import pytest

from tests.audio import whispers
from tests.audio.recordings import RATE, save_as, save_wav, sound
from tests.audio.whispers import AWKWARD, CASES, IDS, answers, save_scripted, save_seeded
from tests.cli.harness import PIPIT, outputs, pipit, refusal, report

TWO_SEGMENTS = [0.1, " w1", " w2", 0.4, 0.5, " w4", 0.82]


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    return save_seeded(tmp_path_factory.mktemp("seeded"))


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    return save_scripted(tmp_path_factory.mktemp("scripted"), TWO_SEGMENTS)


@pytest.fixture
def speech(tmp_path):
    return save_wav(tmp_path / "speech.wav", sound(1))


def transcript(*arguments, **options):
    [run] = report("transcribe", *arguments, **options)["runs"]
    return run


def segments(*arguments, **options):
    found = transcript(*arguments, **options)["segments"]
    return [[segment["start"], segment["end"], segment["text"]] for segment in found]


def edit_json(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


@pytest.mark.parametrize("case", CASES)
def test_segments_equal_transformers(tmp_path, seeded, case):
    seconds, options = CASES[case]
    path = save_wav(tmp_path / "x.wav", sound(seconds))
    arguments = ["--language", options["language"]] if options else []
    run = transcript(seeded, path, *arguments, *["--translate"] * ("task" in options))
    expected = answers()[case]
    assert [list(segment.values()) for segment in run["segments"]] == expected["segments"]
    assert run["text"] == " ".join(text for _, _, text in expected["segments"])
    assert (run["file"], run["language"]) == (str(path), expected["language"])


@pytest.mark.parametrize("bands", [80, 128])
def test_run_gives_the_features_and_the_encoder(tmp_path, bands):
    path = save_wav(tmp_path / "x.wav", sound(CASES["short"][0]))
    hidden, features = outputs(save_seeded(tmp_path / "model", bands), path)
    np.testing.assert_allclose(features[..., ::9], answers()[f"features_{bands}"], atol=1e-4)
    if bands == 80:
        np.testing.assert_allclose(hidden[:, ::9], answers()["hidden"], atol=1e-3)


@pytest.mark.parametrize("weights", ["float16", "int8", "int4"])
def test_narrow_weights(tmp_path, weights):
    stored = weights == "float16"
    model = save_seeded(tmp_path / "model", dtype=np.float16 if stored else np.float32)
    path = save_wav(tmp_path / "x.wav", sound(CASES["short"][0]))
    run = transcript(model, path, *[] if stored else ["--weights", weights])
    assert run["language"] == answers()["short"]["language"]
    assert run["text"].split()[0] == answers()["short"]["segments"][0][2].split()[0]


def test_older_folders_name_their_tokens_only_in_the_tokenizer(tmp_path):
    model, path = save_seeded(tmp_path / "model"), save_wav(tmp_path / "x.wav", sound(9.37))
    (model / "generation_config.json").unlink()
    kept = ["suppress_tokens", "max_initial_timestamp_index", "is_multilingual"]
    forced = [[1, IDS["<|en|>"]]]
    edit_json(model / "config.json", forced_decoder_ids=forced)
    edit_json(model / "config.json", **{key: whispers.GENERATION[key] for key in kept})
    assert segments(model, path) == answers()["long"]["segments"]


def test_formats(scripted, speech):
    def printed(*options):
        return pipit("transcribe", scripted, speech, *options).stdout

    assert printed() == printed("--format", "text") == "w1 w2\nw4\n"
    assert printed("--format", "srt") == (
        "1\n00:00:00,100 --> 00:00:00,400\nw1 w2\n\n2\n00:00:00,500 --> 00:00:00,820\nw4\n\n"
    )
    assert printed("--format", "vtt") == (
        "WEBVTT\n\n00:00:00.100 --> 00:00:00.400\nw1 w2\n\n00:00:00.500 --> 00:00:00.820\nw4\n\n"
    )


@pytest.mark.parametrize("form", ["srt", "vtt", "text"])
def test_text_cannot_break_a_format(tmp_path, speech, form):
    arrow, tags, controls, blank, ideogram = AWKWARD
    script = [0, " w1", arrow, 0.2, 0.2, blank, 0.4, 0.4, tags, controls, ideogram, 1]
    model = save_scripted(tmp_path / "model", script)
    text = pipit("transcribe", model, speech, "--format", form).stdout.removeprefix("WEBVTT\n\n")
    cues = text.removesuffix("\n\n").split("\n\n") if form != "text" else text.splitlines()
    assert [cue.count("\n") for cue in cues] == [{"srt": 2, "vtt": 1, "text": 0}[form]] * 2
    if form != "text":
        assert text.count("-->") == 2 and "<i" not in text
    assert form != "srt" or "{\\" not in text
    shown = cues[1].split("\n")[-1].replace("\u2060", "")
    if form == "vtt":
        shown = shown.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    assert shown == tags + r"\x1b[2J\x00" + ideogram
    assert segments(model, speech)[1] == [0.4, 1, tags + controls + ideogram]


def test_an_unfinished_segment_is_heard_again(tmp_path):
    model = save_scripted(tmp_path / "model", [0, " w1", 0.6, 0.7, " w2"])
    path = save_wav(tmp_path / "x.wav", sound(1.5))
    assert segments(model, path) == [[0, 0.6, "w1"], [0.6, 1.2, "w1"], [1.2, 1.5, "w1"]]


def test_the_rules_for_timestamps(tmp_path, speech):
    script = [
        {" w9": 30, 0.5: 25, 0.2: 20},  # it starts with an early timestamp
        {0.3: 30, " w1": 20},  # a word follows
        {0.1: 30, 0.2: 30, " w2": 20},  # time goes forward
        {" w9": 20} | {t / 50: 19 for t in range(31, 35)} | {0.6: 19.5},  # timestamps add up
        {" w9": 30, 0.6: 20},  # they come in pairs
        {"<|notimestamps|>": 30, " w5": 25, " w3": 20},
    ]
    model = save_scripted(tmp_path / "model", [*script, 0.9], suppress_tokens=[IDS[" w5"]])
    assert segments(model, speech) == [[0.2, 0.6, "w1 w2"], [0.6, 0.9, "w3"]]


def test_a_loop_is_cut_and_the_rest_is_heard(tmp_path):
    loop = [{" w2": 30, 0.1: 10}, " w3"] * 26
    model = save_scripted(tmp_path / "model", [0, " w1", *loop])
    done = pipit("transcribe", model, save_wav(tmp_path / "x.wav", sound(0.75)), "--json")
    found = json.loads(done.stdout)["runs"][0]["segments"]
    assert [segment["text"] for segment in found] == ["w1 w2 w3"] * 4
    # After a second loop in a row, it moves on by a quarter of a window.
    assert [segment["start"] for segment in found] == [0, 0.1, 0.35, 0.6]
    assert "repeated itself between 0 s and 1 s" in done.stderr


def test_a_loop_of_whole_segments_is_cut_but_a_refrain_is_kept(tmp_path):
    words, path = [f" w{i}" for i in range(10, 20)], save_wav(tmp_path / "x.wav", sound(0.4))
    for turns, starts in [(4, [0, 0.1, 0.2, 0.3]), (5, [0, 0.1])]:
        script = [step for i in range(turns) for step in [i / 10, *words, (i + 1) / 10]]
        found = segments(save_scripted(tmp_path / "model", script), path)
        assert [start for start, _, _ in found] == starts


def test_silence_gives_no_text(tmp_path, scripted):
    dither = np.random.default_rng(0).integers(-1, 2, 3 * RATE) / 32768
    for samples in [0 * dither, dither, dither + 0.1, sound(0.05), sound(0)]:
        path = save_wav(tmp_path / "x.wav", samples)
        run = transcript(scripted, path)
        assert (run["text"], run["segments"], run["language"]) == ("", [], None)
    done = pipit("transcribe", scripted, path, "--format", "vtt")
    assert done.stdout == "WEBVTT\n\n" and "holds no samples" in done.stderr


def test_silence_around_speech(tmp_path):
    model = save_scripted(tmp_path / "model", [0.1, " w1", 1.5, 2, " w2", 3], seconds=6)
    path = save_wav(tmp_path / "x.wav", np.pad(sound(1.7), (11 * RATE + 8000, 9 * RATE)))
    assert segments(model, path) == [[11.5, 12.9, "w1"]]


def test_what_the_model_takes_for_no_speech(tmp_path, speech):
    hiss = save_wav(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, RATE))
    sure, unsure = [0, " w1", 1], [0, *[{f" w{i}": 20 for i in range(50)}] * 3, 1]
    for script, no_speech, path, heard in [
        (sure, 35, speech, True),
        (unsure, 35, speech, False),
        (unsure, 0, speech, True),
        (sure, 30, hiss, False),
        (sure, 0, hiss, True),
    ]:
        assert bool(segments(save_scripted(tmp_path / "model", script, no_speech), path)) == heard


def test_languages(tmp_path, scripted, speech):
    for name, code in [("EN", "en"), ("German", "de"), ("de-AT", "de"), ("<|haw|>", "haw")]:
        assert transcript(scripted, speech, "--language", name)["language"] == code
    message = refusal("transcribe", scripted, speech, speech, "--language", "fr")
    assert message.endswith("'fr'; it knows en de haw\n")
    forced = {"forced_decoder_ids": [[1, IDS["<|haw|>"]]]}
    tuned = save_scripted(tmp_path / "tuned", TWO_SEGMENTS, **forced)
    assert transcript(tuned, speech)["language"] == "haw"
    edit_json(tuned / "generation_config.json", language="english")
    assert transcript(tuned, speech)["language"] == "en"

    english = save_scripted(tmp_path / "english", TWO_SEGMENTS, is_multilingual=False)
    run = transcript(english, speech, "--language", "English")
    assert (run["text"], run["language"]) == ("w1 w2 w4", "en")
    assert "only English" in refusal("transcribe", english, speech, "--language", "de")
    assert "cannot translate" in refusal("transcribe", english, speech, "--translate")


def test_a_folders_settings_are_honoured_or_named(tmp_path, speech):
    model = save_scripted(tmp_path / "model", TWO_SEGMENTS, max_new_tokens=2, num_beams=5)
    done = pipit("transcribe", model, speech, "--seed", 1)
    assert done.stdout == "w1\n"
    assert "the model's num_beams\n" in done.stderr and "--seed has no effect" in done.stderr


@pytest.mark.parametrize(
    ("file", "changes", "words"),
    [
        ("config", {"model_type": "bert"}, "transcribes with Whisper"),
        ("config", {"architectures": ["WhisperForAudioClassification"]}, "does not implement"),
        ("config", {"num_mel_bins": 64}, "conv1.weight"),
        ("config", {"decoder_attention_heads": 5}, "do not divide"),
        ("preprocessor_config", {"n_fft": 512}, "n_fft is 512"),
        ("preprocessor_config", {"chunk_length": 30}, "only with 2"),
        ("generation_config", {"eos_token_id": 10**6}, "eos_token_id"),
        ("generation_config", {"no_timestamps_token_id": 3}, "must lie after"),
        ("generation_config", {"lang_to_id": {"<|en|>": -1}}, "lang_to_id"),
        ("generation_config", {"suppress_tokens": list(range(999))}, "finite score"),
    ],
)
def test_wrong_folders(tmp_path, speech, file, changes, words):
    model = save_seeded(tmp_path / "model")
    edit_json(model / f"{file}.json", **changes)
    assert words in refusal("transcribe", model, speech)


def test_several_files(tmp_path, scripted, speech):
    (tmp_path / "more").mkdir()
    save_as(tmp_path / "more", "flac", sound(0.45, 44100), 44100).rename(
        tmp_path / "more/speech.flac"
    )
    (tmp_path / "more/empty.wav").touch()
    files = [speech, tmp_path / "more"]
    done = pipit("transcribe", scripted, *files, status=1)
    assert done.stdout == f"{speech}\n  w1 w2\n  w4\n{tmp_path}/more/speech.flac\n  w1 w2\n"
    assert "empty.wav: the file is empty" in done.stderr and "1 of 3 files failed" in done.stderr
    runs = report("transcribe", scripted, *files, status=1)["runs"]
    assert [run.get("text") for run in runs] == ["w1 w2 w4", None, "w1 w2"] and runs[1]["error"]

    assert "--output-dir" in refusal("transcribe", scripted, *files, "--format=srt", status=2)
    pipit(
        "transcribe", scripted, *files, "--format=srt", "--output-dir", tmp_path / "out", status=1
    )
    assert sorted(os.listdir(tmp_path / "out")) == ["speech-2.srt", "speech.srt"]
    alone = pipit("transcribe", scripted, speech, "--format=srt").stdout
    assert (tmp_path / "out/speech.srt").read_text() == alone


def test_a_recording_is_never_written_over(tmp_path, scripted, speech):
    path = speech.rename(tmp_path / "speech.txt")
    assert "would overwrite" in refusal("transcribe", scripted, path, "--output-dir", tmp_path)


def test_usage(scripted):
    assert "MODEL FILE" in refusal("transcribe", scripted, status=2)
    assert "text|srt|vtt" in refusal("transcribe", scripted, "x.wav", "--format=ass", status=2)
    assert "cannot open x.wav" in refusal("transcribe", "owner/model", "x.wav")


def test_segments_come_before_a_pipe_ends(tmp_path, scripted):
    data = save_wav(tmp_path / "x.wav", sound(3)).read_bytes()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([PIPIT, "transcribe", scripted, "-"], **pipes) as process:
        process.stdin.write(data[: len(data) // 2])
        process.stdin.flush()
        assert process.stdout.readline() == b"w1 w2\n"
        process.stdin.write(data[len(data) // 2 :])
        process.stdin.close()
        assert process.stdout.read() == b"w4\n" + b"w1 w2\nw4\n" * 2
    assert process.returncode == 0
