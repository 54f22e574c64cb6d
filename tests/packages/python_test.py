"""The Python package, laid out as the wheel has it. source_test.py installs the real one."""

import ctypes
import gc
import importlib
import pickle
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import onnx.parser
import pytest
from PIL import Image

from tests.audio import recordings, whispers
from tests.generate import folders as language_models
from tests.image import detectors
from tests.packages.harness import BUILT, MODEL, PICTURE, ROOT, run
from tests.text import folders
from tests.text.folders import assert_close


@pytest.fixture(scope="module")
def pipit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT / "tools/python/pipit", folder / "pipit")
    for library in (BUILT / "dist/lib").glob("*.so.0"):
        shutil.copy(library, folder / "pipit")
    sys.path.insert(0, str(folder))
    return importlib.import_module("pipit")


def onnx_bytes(graph):
    text = '<ir_version: 9, opset_import: ["": 19]> test ' + graph
    return onnx.parser.parse_model(text).SerializeToString()


@pytest.fixture
def doubler(pipit):
    return pipit.Model(onnx_bytes("(float[N, ?] x) => (float[N, ?] y) {y = Add(x, x)}"))


def test_structs_have_the_listed_layouts(pipit):
    listed = (ROOT / "tests/packages/abi.txt").read_text()
    names = ["tensor", "port", "metadata", "runner_options", "image_options", "text", "tokens"]
    names += ["frame", "region", "detector_options", "detection"]
    names += ["generator_options", "generator_facts", "sampling", "message", "request", "reply"]
    names += ["audio_facts", "transcriber_options", "transcribe_options", "transcriber_facts"]
    names += ["segment"]
    structs = vars(pipit._c) | vars(pipit._tasks_c) | vars(pipit._generator_c)
    structs |= vars(pipit._speech_c)
    for name in [*names, "tokenizer_options", "task_options", "task_info", "embed_options"]:
        struct = structs[name.title().replace("_", "")]
        assert f"pipit_{name}: {ctypes.sizeof(struct)} bytes" in listed
        for field, _ in struct._fields_:
            assert f"pipit_{name}.{field}: at {getattr(struct, field).offset}," in listed


def test_detector(pipit, tmp_path):
    table = detectors.seeded_anchors(len(detectors.grid_cells()), 2)
    model = detectors.save_detector(
        tmp_path, {"y": table.T[None]}, metadata={"names": "['a', 'é']"}
    )
    Image.new("RGB", (300, 120)).save(tmp_path / "photo.png")
    with pipit.Detector(model, "cpu", min_score=0.5, iou=0) as detector:
        found = detector.detect(tmp_path / "photo.png")
        rows = [[*box.box, box.score, box.index] for box in found]
        np.testing.assert_allclose(rows, detectors.yolov8(table, (300, 120), 0.5, 0), atol=1e-3)
        assert {(box.index, box.label) for box in found} == {(0, "a"), (1, "é")}
        assert detector.detect(np.zeros((180, 300), np.uint8), "nv12", "bt709") == found
        assert detector.detect(np.zeros((200, 400, 4), np.uint8), region=(0, 0, 300, 120)) == found
        with pytest.raises(pipit.Error, match="outside the frame"):
            detector.detect(np.zeros((20, 20), np.uint8), region=(5, 5, 20, 20))
        with pytest.raises(pipit.Error, match="even width"):
            detector.detect(np.zeros((30, 21), np.uint8), "nv12")
        for wrong in np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8):
            with pytest.raises(ValueError):
                detector.detect(wrong)
    pixels = pipit.load_pixels(tmp_path / "photo.png")
    assert pipit.draw_detections(pixels, found).any() and not pixels.any()


def test_a_detectors_frames_and_preparation(pipit, tmp_path):
    graph = """(float[1, 3, 8, 8] x) => (float[1, 4] boxes, float[1, 3, 1, 1] scores) {
        boxes = Constant<value = float[1, 4] {0, 0, 4, 4}>()
        scores = GlobalAveragePool(x)
    }"""
    (tmp_path / "m.onnx").write_bytes(onnx_bytes(graph))
    names = ["red", "green", "blue"]
    detector = pipit.Detector(tmp_path / "m.onnx", labels=names, preparation={"scale": 1 / 300})
    pixels = np.full((6, 10, 3), (240, 30, 0), np.uint8)
    assert detector.detect(pixels) == [pipit.Detection(0, "red", pytest.approx(0.8), (0, 0, 5, 3))]
    assert detector.detect(pixels, "bgr")[0].label == "blue"
    assert detector.detect(pixels[..., ::-1])[0].label == "blue"
    assert detector.detect(Image.fromarray(pixels).quantize()) == detector.detect(pixels)
    assert detector.detect(pixels * 0) == []


def test_ports(pipit, doubler):
    (port,) = pickle.loads(pickle.dumps(doubler)).inputs
    assert (port.name, port.dtype, port.shape) == ("x", np.float32, ("N", None))
    assert [port.name for port in pipit.Model(MODEL).outputs] == ["logits"]


def test_any_array_goes_in_and_outputs_last(pipit, doubler):
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    misaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(4, 6)
    repeated = np.broadcast_to(x[1, 1], (3, 3))
    arrays = [x, x.T, x[::-1, ::2], x[:0], x.astype(">f4"), misaligned, repeated]
    with pipit.Runner(doubler) as runner:
        outputs = [runner.run({"x": array})["y"] for array in arrays]
    for array, output in zip(arrays, outputs, strict=True):
        np.testing.assert_array_equal(output, 2 * array.astype(np.float32), strict=True)


@pytest.mark.parametrize("name", ["bool", "uint8", "int16", "int64", "float16", "double"])
def test_types_and_scalars(pipit, name):
    model = pipit.Model(onnx_bytes(f"({name} x) => ({name} y) {{y = Identity(x)}}"))
    x = np.dtype(name).type(1)
    np.testing.assert_array_equal(pipit.Runner(model).run({"x": x})["y"], x, strict=True)


def test_bfloat16_goes_in_and_out_as_float32(pipit):
    model = pipit.Model(onnx_bytes("(bfloat16[N] x) => (bfloat16[N] y) {y = Neg(x)}"))
    x = np.array([257, 259, 0.5, np.nan, 3.4e38], np.float32)
    expected = -np.array([256, 260, 0.5, np.nan, np.inf], np.float32)
    for given in (x, x.astype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16))):
        y = pipit.Runner(model).run({"x": given})["y"]
        np.testing.assert_array_equal(y, expected, strict=True)
    y = pipit.DLPackRunner(model, "cpu").run({"x": x})["y"]
    capsule = y.__dlpack__()
    shared = pipit._tensors.open_capsule(capsule)
    assert (shared.code, shared.bits) == (4, 16)


def test_metadata(pipit, tmp_path):
    entries = {"names": "{0: 'café'}", "alphabet": "\0a\nb", "": ""}
    proto = onnx.load_from_string(onnx_bytes("(float x) => (float y) {y = Neg(x)}"))
    onnx.helper.set_model_props(proto, entries)
    assert pipit.Model(proto.SerializeToString()).metadata == entries
    onnx.save(proto, tmp_path / "model.onnx")
    assert pipit.load_model(tmp_path).metadata == entries


def test_a_seed_repeats_the_random_numbers(pipit):
    model = pipit.Model(onnx_bytes("() => (float[4] y) {y = RandomNormal <shape = [4]> ()}"))
    draws = [tuple(pipit.Runner(model, seed=s).run({})["y"]) for s in (0, 0, 1, None, None)]
    assert draws[0] == draws[1] and len(set(draws)) == 4
    with pytest.raises(ValueError, match="not -1"):
        pipit.Runner(model, seed=-1)


def test_wrong_use_is_named(pipit, doubler):
    runner = pipit.Runner(doubler, "cpu")
    with pytest.raises(pipit.Error, match="absent.onnx") as caught:
        pipit.Model("absent.onnx")
    assert pickle.loads(pickle.dumps(caught.value)).status == "IO_ERROR"
    with pytest.raises(pipit.Error, match="float64, and the model takes float32"):
        runner.run({"x": np.ones((1, 1))})
    with pytest.raises(TypeError, match="complex64"):
        runner.run({"x": np.ones((1, 1), np.complex64)})
    with pytest.raises(ValueError, match=r"inputs are \['x'\]"):
        runner.run({"z": 1})
    with pytest.raises(ValueError, match="not 'gpu'"):
        pipit.Runner(doubler, "gpu")
    with pytest.raises(pipit.Error, match="GPU"):
        pipit.Runner(doubler, "cuda:63")
    runner.close()
    with pytest.raises(ValueError, match="closed"):
        runner.run({"x": np.ones((1, 1), np.float32)})


def test_taking_the_cpu_is_logged(pipit, doubler, caplog):
    assert (pipit.Runner(doubler).device == "cpu") == ("taking the CPU: no" in caplog.text)


def test_a_dlpack_output_is_shared_and_lives_as_long_as_its_user(pipit, doubler):
    x = np.ones((2, 3), np.float32)
    with pipit.DLPackRunner(doubler, "cpu") as runner:
        y = runner.run({"x": x})["y"]
        shared = np.from_dlpack(y)
        assert shared.ctypes.data == np.from_dlpack(y).ctypes.data
        np.testing.assert_array_equal(runner.run({"x": y})["y"].numpy(), 4 * x)
        address = shared.ctypes.data
        del y
        gc.collect()
        assert np.from_dlpack(runner.run({"x": 5 * x})["y"]).ctypes.data != address
        np.testing.assert_array_equal(shared, 2 * x)


def test_a_pytorch_tensor_stays_on_the_gpu(pipit, doubler):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    runner = pipit.DLPackRunner(doubler, "cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(4):
            x = torch.zeros(64, 48, device="cuda")
            torch.cuda._sleep(10_000_000)  # so that x is still being written
            x = x.normal_().T[1:]
            y = torch.from_dlpack(runner.run({"x": x})["y"])
            assert y.is_cuda and torch.equal(y, 2 * x)


def test_threads_may_share_a_runner(pipit, doubler):
    runner = pipit.Runner(doubler)
    arrays = [np.full((i % 7 + 1, 50), i, np.float32) for i in range(200)]
    with ThreadPoolExecutor(4) as threads:
        outputs = threads.map(lambda x: runner.run({"x": x})["y"], arrays)
    assert all((y == 2 * x).all() for x, y in zip(arrays, outputs, strict=True))


def test_other_threads_go_on_during_a_run(pipit):
    """The model loops until another Python thread changes its input, or until its last trip."""
    graph = """(int64 trips, bool[1] go, float[1] x) => (float[1] y) {
        start = Constant<value = bool {1}>()
        y = Loop(trips, start, x) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] b) {
            d = Identity(go)
            one = Constant<value = float[1] {1}>()
            b = Add(a, one)
        }>
    }"""
    runner = pipit.Runner(pipit.Model(onnx_bytes(graph)), "cpu")
    go, trips = np.ones(1, bool), 10_000_000
    threading.Timer(0.2, go.fill, [False]).start()
    assert runner.run({"trips": trips, "go": go, "x": np.zeros(1, np.float32)})["y"] < trips


def test_another_thread_can_cancel_a_run(pipit):
    graph = """(int64 trips, float[1] x) => (float[1] y) {
        y = Loop(trips, "", x) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] b) {
            d = Identity(c)
            b = Neg(a)
        }>
    }"""
    runner, x = pipit.Runner(pipit.Model(onnx_bytes(graph)), "cpu"), np.ones(1, np.float32)
    with ThreadPoolExecutor(1) as thread:
        endless = thread.submit(runner.run, {"trips": 2**62, "x": x})
        while wait([endless], 0.01).not_done:
            runner.cancel()
    assert endless.exception().status == "CANCELLED"
    assert runner.run({"trips": 3, "x": x})["y"] == -1
    runner.close()
    runner.cancel()


@pytest.mark.parametrize(
    ("shape", "flags", "options"),
    [
        ("float[1,1,28,28]", "", {}),
        ("uint8[N,H,W,3]", "--resize 40x30 --bgr", {"resize": (40, 30), "bgr": True}),
        ("float[N,3,224,224]", "--preset imagenet", None),
        (
            "float[3,H,W]",
            "--resize 50 --crop 33x20 --filter bicubic --scale 1 --mean 1,2,3 --std 4",
            {"resize": 50, "crop": (33, 20), "filter": "bicubic"}
            | {"scale": 1, "mean": (1, 2, 3), "std": 4},
        ),
    ],
)
def test_pictures_are_prepared_as_by_the_program(pipit, tmp_path, shape, flags, options):
    path, photo = tmp_path / "model.onnx", tmp_path / "photo.jpg"
    path.write_bytes(onnx_bytes(f"({shape} x) => ({shape} y) {{y = Identity(x)}}"))
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (70, 90, 3), np.uint8)).save(photo)
    run(BUILT / "dist/bin/pipit", "run", path, photo, *flags.split(), "--output-dir", tmp_path)
    options = pipit.IMAGENET if options is None else options
    for source in [photo, photo.read_bytes()]:
        image = pipit.load_image(source, pipit.Model(path), **options)
        np.testing.assert_array_equal(image, np.load(tmp_path / "output_0.npy"), strict=True)


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("absent.png", {}, "cannot open absent.png"),
        ("models", {}, "not a regular file"),
        (b"", {}, "not a PNG"),
        (PICTURE, {"resize": -1}, "negative"),
        (PICTURE, {"resize": (3, 0)}, "a height with each width"),
        (PICTURE, {"std": float("nan")}, "finite"),
        (PICTURE, {"crop": 20}, "20x20, and the input takes 28x28"),
    ],
)
def test_the_image_library_reports_through_the_same_error(pipit, source, options, words):
    with pytest.raises(pipit.Error, match=words):
        pipit.load_image(source, pipit.Model(MODEL), **options)


def test_a_name_in_the_cache_loads(pipit, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    commit, repository = "0" * 40, tmp_path / "models--owner--tiny"
    folders.save_safetensors(repository / "snapshots" / commit, "bert_classes")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    model = pickle.loads(pickle.dumps(pipit.load_model("owner/tiny")))
    ids = np.array([pipit.Tokenizer("owner/tiny").encode("ferry boat")])
    inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
    (expected,) = pipit.Runner(model).run(inputs)["logits"]
    assert_close(pipit.Classifier("owner/tiny").classify("ferry boat"), expected)
    with pytest.raises(pipit.Error, match="hf download owner/absent"):
        pipit.load_model("owner/absent")


def test_tokenizer(pipit, tmp_path):
    with pipit.Tokenizer(folders.save_onnx(tmp_path)) as tokenizer:
        assert tokenizer.encode("é a\0b boat") == folders.ids_of("é ? boat")
        assert tokenizer.encode("w1 w2", "", max_length=4) == [*folders.ids_of("w1"), 3]
        assert tokenizer.encode("", special_tokens=False) == []
        assert tokenizer.decode(tokenizer.encode("boats é")) == "boats é"
        assert [tokenizer.token(id) for id in [5, 50, 2**32]] == ["##s", None, None]
        assert tokenizer.max_length == folders.POSITIONS
    with pytest.raises(ValueError, match="tokenizer is closed"):
        tokenizer.encode("boat")


def test_embedder(pipit, tmp_path, caplog):
    prompts = {"prompts": {"query": "query : "}}
    folders.save_json(tmp_path, "config_sentence_transformers.json", prompts)
    embedder, texts = pipit.Embedder(folders.save_embedder(tmp_path)), folders.sentences(50)
    expected = folders.unit(folders.means([*texts, "query : boat"]))
    vectors = embedder.embed(iter(texts * 50))
    assert_close(vectors, np.tile(expected[:-1], (50, 1)))
    query = embedder.embed("boat", "query")
    assert_close(query, expected[-1])
    assert_close(embedder.embed("boat", prompt="query : "), query)
    assert_close(embedder.similarity(query, vectors[::-3]), vectors[::-3] @ query)
    assert embedder.embed([]).shape == (0, folders.WIDTH)
    embedder.embed(["", "w1 " * 50])
    assert "1 of 2 texts were cut to the model's 40 tokens" in caplog.text


def test_classifier(pipit, tmp_path):
    classifier = pipit.Classifier(folders.save_onnx(tmp_path, "classes"), "cpu", batch=2)
    texts = ["w1", "w2 w3", "", "boat"]
    assert_close(classifier.classify(texts), [folders.logits(text) for text in texts])
    assert_close(classifier.classify("w1", texts), [folders.logits("w1", text) for text in texts])
    assert_close(classifier.classify(texts, "w1"), [folders.logits(text, "w1") for text in texts])
    assert_close(classifier.classify("w1", "w2"), folders.logits("w1", "w2"))
    assert [classifier.label(index) for index in [2, 3]] == ["cedar", None]
    with pytest.raises(ValueError, match="4 texts, and 1 second"):
        classifier.classify(texts, ["w1"])


def test_a_reply_is_an_iterator(pipit, tmp_path):
    script = language_models.SCRIPT
    with pipit.Generator(language_models.save_scripted(tmp_path), context=50) as generator:
        assert (generator.context, generator.has_chat_template) == (50, True)
        reply = generator.generate("x", system="s")
        assert (next(reply), reply.text, reply.stop_reason) == ("T", "T", None)
        assert list(reply) == list(script[1:]) and reply.stop_reason == "stop_token"
        assert reply.ids == [*script.encode(), language_models.END] and reply.text == script
        assert reply.prompt_ids == [256, *b"ss", 257, 256, *b"ux", 257, 256, *b"a"]
        assert generator.generate("x", raw=True, stop="猫").finish().text == "Té"
        assert generator.generate(np.array([32]), max_tokens=1).finish().text == "o"

        replaced, cancelled = generator.generate("x"), generator.generate("x")
        next(cancelled)
        cancelled.cancel()
        assert list(replaced) == list(cancelled) == []
        assert replaced.stop_reason == cancelled.stop_reason == "cancelled"
        with pytest.raises(pipit.Error, match="51 tokens, and the context holds 50"):
            generator.generate("x" * 51, raw=True)
        with pytest.raises(pipit.Error, match="prompt is empty"):
            generator.generate("", raw=True)
        for wrong in [{"max_tokens": 0}, {"top_p": 0}, {"seed": -1}, {"raw": True, "system": ""}]:
            with pytest.raises(ValueError):
                generator.generate("x", **wrong)
        with pytest.raises(ValueError, match="no more"):
            generator.generate([{"role": "user", "content": "x", "tool_calls": []}])
        unread = generator.generate("x")
    with pytest.raises(ValueError, match="closed"):
        next(unread)


def test_chats_on_one_copy_of_the_weights(pipit, tmp_path):
    def converse(generator, seed=0):
        messages, replies = [], []
        for question in ["one", "two"]:
            messages.append({"role": "user", "content": question})
            replies.append(generator.generate(messages, max_tokens=9, top_k=9, seed=seed).finish())
            messages.append({"role": "assistant", "content": replies[-1].text})
        assert replies[1].cached_count == len(replies[0].prompt_ids) + 8
        return messages

    with pipit.Generator(language_models.save_seeded(tmp_path), "cpu", threads=1) as first:
        expected, clones = converse(first), [first.clone() for _ in range(3)]
        assert converse(first, seed=1) != expected
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(converse, clones)) == [expected] * 3


def test_transcribing_files_and_samples(pipit, tmp_path):
    samples, expected = whispers.samples_of("long"), whispers.answers()["long"]
    path = recordings.save_wav(tmp_path / "x.wav", samples)
    np.testing.assert_array_equal(pipit.load_audio(path, 16000), samples, strict=True)
    assert len(pipit.load_audio(path.read_bytes(), 48000)) == 3 * len(samples)
    with pipit.Transcriber(whispers.save_seeded(tmp_path / "model")) as transcriber:
        whole = transcriber.transcribe(path)
        assert [[s.start, s.end, s.text] for s in whole.segments] == expected["segments"]
        assert whole.text == " ".join(text for _, _, text in expected["segments"])
        assert whole.language == expected["language"]
        pair = np.stack([recordings.levels(samples)] * 2).T
        for arguments in [[path.read_bytes()], [samples.astype(float), 16000], [pair, 16000]]:
            assert transcriber.transcribe(*arguments) == whole
        assert list(transcriber.stream(samples, 16000)) == whole.segments

        unfinished = transcriber.stream(path, language="Hawaiian", translate=True)
        assert next(unfinished).language == "haw"
        assert transcriber.transcribe(np.zeros(0), 8000) == pipit.Transcript("", None, [])
        with pytest.raises(RuntimeError, match="another recording"):
            next(unfinished)
        for arguments in [[samples], [path, 8000], [pair.T, 16000], [samples.astype(int), 1]]:
            with pytest.raises(ValueError, match="sample"):
                transcriber.transcribe(*arguments)
        with pytest.raises(pipit.Error, match="does not know the language"):
            transcriber.transcribe(path, language="Klingon")
