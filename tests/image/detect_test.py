"""pipit detect: each family's boxes, labels, drawing, and the errors that name their cure."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.cli.harness import noise, pipit, refusal, report, save_image, save_model
from tests.image import detectors
from tests.image.detectors import save_detector, seeded_anchors

CELLS = len(detectors.grid_cells())
TABLES = {
    "yolov5": seeded_anchors(3 * CELLS, 4),
    "yolov8": seeded_anchors(CELLS, 3),
    "yolox": seeded_anchors(CELLS, 4, box=(1, 1, 1.5, 1.5)),
}
NAMES = {"names": "{0: 'ash', 1: 'birch', 2: 'cedar'}", "stride": "32"}
ULTRALYTICS = NAMES | {"task": "detect", "imgsz": "[64, 96]"}
SIZE = (192, 128)


def output_of(head, table=None):
    table = TABLES[head] if table is None else table
    return {"output": table.T[None] if head == "yolov8" else table[None]}


@pytest.fixture
def photo(tmp_path):
    return save_image(tmp_path, noise(*SIZE))


def rows_of(run):
    return np.array([[*box["box"], box["score"], box["index"]] for box in run["detections"]])


def found(*arguments):
    (run,) = report("detect", *arguments)["runs"]
    return rows_of(run)


def labels(*arguments):
    (run,) = report("detect", *arguments)["runs"]
    return {box["index"]: box["label"] for box in run["detections"]}


def assert_boxes(got, expected):
    assert len(expected)
    np.testing.assert_allclose(got, expected, atol=2e-3, strict=False)


@pytest.mark.parametrize("head", TABLES)
def test_families_on_photos_of_any_shape(tmp_path, head):
    sizes = [(451, 300), (1001, 75), (83, 999), (40, 30)]
    photos = [save_image(tmp_path, noise(*size), f"{i}.bmp") for i, size in enumerate(sizes)]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photos.append(save_image(tmp_path, noise(200, 90), "turned.jpg", exif=exif))
    result = report("detect", save_detector(tmp_path, output_of(head)), *photos)
    assert result["head"] == head
    assert [run["file"] for run in result["runs"]] == list(map(str, photos))
    for run, size in zip(result["runs"], [*sizes, (90, 200)], strict=True):
        assert_boxes(rows_of(run), getattr(detectors, head)(TABLES[head], size))


@pytest.mark.parametrize("head", TABLES)
def test_thresholds(tmp_path, photo, head):
    model, decode = save_detector(tmp_path, output_of(head)), getattr(detectors, head)
    for score, iou in (0, 0), (0.6, 1):
        got = found(model, photo, "--min-score", score, "--iou", iou)
        assert_boxes(got, decode(TABLES[head], SIZE, score, iou))
    assert_boxes(found(model, photo, "--top", 2), decode(TABLES[head], SIZE)[:2])
    assert report("detect", model, photo, "--min-score", 1)["runs"][0]["detections"] == []
    assert pipit("detect", model, photo, "--min-score", 1).stdout == "no detections\n"


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ("yolov5", [[114 / 255] * 3, [200 / 255, 100 / 255, 50 / 255], [114 / 255] * 3]),
        ("yolov8", [[114 / 255] * 3, [200 / 255, 100 / 255, 50 / 255], [114 / 255] * 3]),
        ("yolox", [[50, 100, 200], [114] * 3, [114] * 3]),
    ],
)
def test_each_family_brings_its_preparation(tmp_path, head, expected):
    """Each box scores a 256th of one colour at the input's top, middle or bottom."""
    table = np.zeros_like(TABLES[head][:, :6] if head != "yolov8" else TABLES[head][:, :5])
    table[:, :5] = (1, 1, 0, 0, 1) if head == "yolox" else (48, 32, 4, 4, 1)
    table[:, -1] = 0
    where = np.zeros_like(table)
    where[:9, -1] = 1 / 256
    samples = np.zeros(table.shape, int)
    samples[:9, -1] = [c * 64 * 96 + y * 96 for y in (0, 32, 63) for c in range(3)]
    arrays = [output_of(head, array)["output"] for array in (table, where, samples)]
    shape = str(list(arrays[0].shape))
    base, share, places = (", ".join(map(str, array.ravel())) for array in arrays)
    graph = f"""(float[1, 3, 64, 96] images) => (float{shape} output)
        <float{shape} base = {{{base}}}, float{shape} share = {{{share}}},
         int64{shape} places = {{{places}}}, int64[1] all = {{-1}}> {{
        flat = Reshape(images, all)
        taken = Gather(flat, places)
        scores = Mul(taken, share)
        output = Add(base, scores)
    }}"""
    strip = save_image(tmp_path, Image.new("RGB", (300, 60), (200, 100, 50)))
    got = found(save_model(tmp_path, graph), strip, "--min-score", 0, "--iou", 1)
    np.testing.assert_allclose(got[:, 4] * 256, sorted(np.ravel(expected))[::-1], rtol=1e-6)


def test_odd_anchors(tmp_path, photo):
    table = np.zeros((CELLS, 6), np.float16)
    table[:4] = [
        [10, 10, 4, 4, np.nan, 0.5],
        [np.nan, 9, 4, 4, 1, 0],
        [50, 50, np.inf, 2, 0.75, 0],
        [500, 10, 4, 4, 1, 0],
    ]
    expected = [[0, 98, 192, 102, 0.75, 0], [16, 16, 24, 24, 0.5, 1]]
    assert_boxes(found(save_detector(tmp_path, output_of("yolov8", table)), photo), expected)
    transposed = save_detector(tmp_path, {"Identity": table[None]})
    assert_boxes(found(transposed, photo, "--head", "yolov8"), expected)


def test_a_yolox_that_decodes_itself(tmp_path, photo):
    table = np.zeros((CELLS, 6), np.float32)
    table[-1] = 80, 48, 10, 20, 1, 0.5
    model = save_detector(tmp_path, output_of("yolox", table))
    assert_boxes(found(model, photo), [[150, 76, 170, 116, 0.5, 0]])


def test_ultralytics_exports(tmp_path, photo):
    table = TABLES["yolov8"]
    expected = detectors.yolov8(table, SIZE)
    extras = np.hstack([table, np.ones((CELLS, 6), np.float32)])
    prototypes = {"output1": np.zeros((1, 6, 16, 24), np.float32)}
    for outputs, metadata, shape in [
        (output_of("yolov8"), {}, ("batch", 3, "height", "width")),
        (output_of("yolov8", extras), {"task": "pose"}, (1, 3, 64, 96)),
        (output_of("yolov8", extras) | prototypes, {"task": "segment"}, (1, 3, 64, 96)),
        ({"output0": np.stack([table.T, table.T * 0])}, {}, (2, 3, 64, 96)),
    ]:
        assert_boxes(
            found(save_detector(tmp_path, outputs, shape, ULTRALYTICS | metadata), photo), expected
        )
    final = {"output0": [[[1, 2, 30, 40, 0.3, 2], [1, 2, 30, 41, 0.9, 2], [0] * 6]]}
    for metadata in {"end2end": "True"}, {"args": "{'batch': 1, 'nms': True}"}:
        model = save_detector(tmp_path, final, metadata=ULTRALYTICS | metadata)
        assert_boxes(found(model, photo), [[2, 4, 60, 82, 0.9, 2], [2, 4, 60, 80, 0.3, 2]])
    for metadata, words in ({"task": "obb"}, "'obb'"), ({"head": "RTDETRDecoder"}, "RT-DETR"):
        model = save_detector(tmp_path, final, metadata=ULTRALYTICS | metadata)
        assert words in refusal("detect", model, photo)


def test_a_dynamic_input_is_padded_only_to_the_stride(tmp_path):
    outputs = output_of("yolov5", np.float32([[320, 32, 10, 10, 1, 0, 0.5, 0]]))
    model = save_detector(tmp_path, outputs, ("batch", 3, "height", "width"), NAMES)
    strip = save_image(tmp_path, noise(1280, 100))
    assert_boxes(found(model, strip), [[630, 40, 650, 60, 0.5, 1]])
    assert_boxes(found(model, strip, "--resize", "1280x1280"), [[315, 13, 325, 23, 0.5, 1]])


@pytest.mark.parametrize(
    "names",
    [
        repr({0: "it's", 1: "a \"b\" 'c'\\", 2: "crêpe\xa0猫"}),
        repr(["it's", "a \"b\" 'c'\\", "crêpe\xa0猫"]),
        json.dumps({"2": "crêpe\xa0猫", "0": "it's", "1": "a \"b\" 'c'\\"}, indent=1),
    ],
)
def test_labels_from_metadata(tmp_path, photo, names):
    model = save_detector(tmp_path, output_of("yolov8"), metadata={"names": names})
    assert labels(model, photo) == {0: "it's", 1: "a \"b\" 'c'\\", 2: "crêpe\xa0猫"}


@pytest.mark.parametrize(
    "names", ["ash,birch", "{0: 'ash", "{0: 'ash\\", "{9999999999: 'a'}", "[1]"]
)
def test_damaged_names_are_reported(tmp_path, photo, names):
    model = save_detector(tmp_path, output_of("yolov8"), metadata={"names": names})
    assert "the metadata 'names'" in pipit("detect", model, photo).stderr
    assert set(labels(model, photo).values()) == {None}


def test_labels_from_a_file(tmp_path, photo):
    model, file = save_detector(tmp_path, output_of("yolov5"), metadata=NAMES), tmp_path / "l.txt"
    file.write_bytes("\ufeffun\r\ndeux\r\n\x1btrois é\r\n\r\n".encode())
    assert labels(model, photo, "--labels", file) == {0: "un", 1: "deux", 2: "\x1btrois é"}
    assert "\\x1btrois é" in pipit("detect", model, photo, "--labels", file).stdout
    file.write_text("un\ndeux\n")
    assert "2 labels, and the model has 3" in refusal("detect", model, photo, "--labels", file)


def test_detr(tmp_path, photo):
    logits = np.log(np.float32([[[1, 7, 2], [1, 1, 8], [9, 0.5, 0.5], [1, 6, 3]]])) + 500
    boxes = [[[0.5, 0.5, 0.5, 0.25], [0.5] * 4, [0.125, 0.5, 0.5, 1], [0.5, 0.5, 0.5, 0.25]]]
    outputs = {"logits": logits, "pred_boxes": boxes}
    expected = [[0, 0, 72, 128, 0.9, 0], [48, 48, 144, 80, 0.7, 1], [48, 48, 144, 80, 0.6, 1]]
    for mask in ("N", 64, 64), ("N", "H", "W"):
        model = save_detector(tmp_path, outputs, ("N", 3, "H", "W"), inputs=[("pixel_mask", mask)])
        assert_boxes(found(model, photo), expected)
    assert_boxes(found(model, photo, "--iou", 0.5), expected[:2])
    assert "shorter side 800, longer at most 1333 (bil" in pipit("detect", model, photo).stderr

    # A folder gives the labels and the preparation. A label for each logit means sigmoids.
    (tmp_path / "config.json").write_text('{"id2label": {"0": "ash", "1": "birch"}}')
    (tmp_path / "preprocessor_config.json").write_text(
        '{"image_processor_type": "RTDetrImageProcessor"}'
    )
    assert labels(tmp_path, photo) == {0: "ash", 1: "birch"}
    assert "640x640 (bilinear), scale 1/255, mean 0," in pipit("detect", tmp_path, photo).stderr
    save_detector(tmp_path, {"logits": [[[0.5, 2], [-1, -9]]], "pred_boxes": [boxes[0][:2]]})
    assert_boxes(found(tmp_path, photo), [[48, 48, 144, 80, 0.881, 1], [48, 48, 144, 80, 0.622, 0]])


CORNERS = np.float32([[24, 16, 48, 32], [0, 0, 12, 8], [0, 0, 96, 64]])
SHARES, SCORES, CLASSES = CORNERS / np.float32([96, 64] * 2), [0.6, 0.9, 0.1], np.array([1, 2, 1])
ROWS = np.float32(np.column_stack([CORNERS, SCORES, CLASSES]))


@pytest.mark.parametrize(
    "outputs",
    [
        {"out": ROWS},
        {"out": ROWS[None]},
        {"dets": ROWS[None, :, :5], "labels": CLASSES[None]},
        {"a": CLASSES, "b": CORNERS, "c": SCORES},
        {"scores": [[[0.3, 0.6, 0.1], [0.1, 0, 0.9], [0.9, 0.1, 0]]], "boxes": SHARES[None]},
        {"boxes": CORNERS[None], "scores": [[[0, 0.6, 0.5], [0.1, 0, 0.9], [0, 0.1, 0]]]},
        {
            "num_detections": [2],
            "raw_detection_boxes": np.zeros((1, 9, 4), np.float32),
            "detection_boxes": SHARES[None, :, [1, 0, 3, 2]],
            "detection_classes": np.float32([CLASSES]),
            "detection_scores": [[0.6, 0.9, 1]],
        },
    ],
)
def test_models_that_give_boxes(tmp_path, photo, outputs):
    got = found(save_detector(tmp_path, outputs), photo, "--head", "boxes")
    assert_boxes(got, [[0, 0, 24, 16, 0.9, 2], [48, 32, 96, 64, 0.6, 1]])


def test_a_model_that_gives_no_boxes(tmp_path, photo):
    outputs = {"boxes": CORNERS[:0], "scores": [], "labels": CLASSES[:0]}
    model = save_detector(tmp_path, outputs, inputs=[("orig_target_sizes", ("N", 2))])
    assert report("detect", model, photo)["runs"] == [{"file": str(photo), "detections": []}]


def test_a_doubtful_or_wrong_head(tmp_path, photo):
    for outputs, declared in (
        ({"outputs": TABLES["yolox"][None]}, True),
        (output_of("yolov5"), False),
    ):
        model = save_detector(tmp_path, outputs, declared=declared)
        assert "--head yolov5, yolov8, yolox, detr or boxes" in refusal("detect", model, photo)
    assert len(found(model, photo, "--head", "yolov5"))
    for head in "yolox", "detr", "boxes":
        assert "--head" in refusal("detect", model, photo, "--head", head)
    model = save_detector(tmp_path, output_of("yolov8"), metadata=ULTRALYTICS)
    errors = pipit("detect", model, photo, "--head", "yolov5", status=1).stderr
    assert "looks like yolov8" in errors and "the model names 3" in errors
    model = save_detector(tmp_path, output_of("yolov8"), inputs=[("im_shape", (1, 2))])
    assert "'im_shape'" in refusal("detect", model, photo)
    assert "--head" in refusal("detect", "builtin", photo)
    for arguments in [], [photo, "--iou", 2], [photo, "--head", "ssd"], [photo, "--min-score=nan"]:
        refusal("detect", model, *arguments, status=2)


def test_drawing(tmp_path, photo):
    model = save_detector(tmp_path, {"boxes": [[20, 30, 70, 60]], "scores": [0.75]})
    drawn = tmp_path / "drawn.png"
    pipit("detect", model, photo, "--output-image", drawn)
    before, after = np.array(Image.open(photo)), np.array(Image.open(drawn))
    colour = after[119, 40]
    changed = np.zeros((128, 192), bool)
    changed[60:120, 40:140] = True
    changed[62:118, 42:138] = False
    assert (after[changed] == colour).all()
    # The caption is "0 0.75", in black on the box's colour.
    ink = (after[50:60, 40:77] == 0).all(2)
    assert (ink | (after[50:60, 40:77] == colour).all(2)).all()
    glyphs = [ink[:, 1 + 6 * i : 7 + 6 * i].tobytes() for i in range(6)]
    assert glyphs[0] == glyphs[2] and not any(glyphs[1]) and len(set(glyphs)) == 5
    changed[50:60, 40:77] = True
    assert (after[~changed] == before[~changed]).all()
    assert "overwrite" in refusal("detect", model, photo, "--output-image", photo)


def test_a_folder_goes_on_after_a_bad_file(tmp_path):
    model, folder = save_detector(tmp_path / "model", output_of("yolox")), tmp_path / "photos"
    folder.mkdir()
    save_image(folder, noise(30, 20), "a.png")
    np.save(folder / "b.npy", np.zeros((1, 3, 64, 96), np.float32))
    save_image(folder, noise(20, 30).convert("L"), "c.jpg")
    result = report("detect", model, folder, "--output-image", tmp_path / "out.jpg", status=1)
    assert ["detections" in run for run in result["runs"]] == [True, False, True]
    assert "b.npy: this is not a PNG" in result["runs"][1]["error"]
    assert Image.open(tmp_path / "out-c.jpg").size == (20, 30)


def test_run_points_to_detect(tmp_path, photo):
    model, file = save_detector(tmp_path, output_of("yolox")), tmp_path / "labels.txt"
    file.write_text("ash\nbirch\ncedar\n")
    assert "pipit detect" in refusal("run", model, photo, "--labels", file)
    assert "pipit detect" in pipit("run", model, photo, "--top", 1).stderr
    assert "detect" not in pipit("run", "builtin", "--top", 1).stderr


PYRAMID = """(float[1, 3, H, W] x) => (float[1, 6, H, W] y) <float[4] scales = {1, 1, 16, 16}> {
    small = MaxPool<kernel_shape = [16, 16], strides = [16, 16], ceil_mode = 1>(x)
    large = Resize(small, , scales)
    y = Concat<axis = 1>(x, large)
}"""
ONE_SIZE = """(float[1, 3, H, W] x) => (float[1, 3, 3, 224] y) <int64[4] shape = {1, 3, 224, 224}> {
    y = Reshape(x, shape)
}"""


@pytest.mark.parametrize(
    ("command", "graph", "size", "cures"),
    [
        ("run", PYRAMID, (451, 300), ["--multiple 16", "--resize 448x304"]),
        ("run", PYRAMID, (63, 65), ["--multiple 16", "--resize 64x64"]),
        ("verify", PYRAMID, (40, 5), ["--multiple 16", "--resize 48x16"]),
        ("run", ONE_SIZE, (50, 40), ["--resize 224x224"]),
        ("verify", ONE_SIZE, None, ["--shape x=1x3x224x224"]),
    ],
)
def test_a_wrong_size_names_its_cure(tmp_path, command, graph, size, cures):
    arguments = [command, save_model(tmp_path, graph)]
    arguments += [save_image(tmp_path, noise(*size))] if size else []
    assert re.findall(r"--\w+ [^ ,\n]+", refusal(*arguments).replace("'", "")) == cures
    for cure in cures:
        pipit(*arguments, *cure.split())


@pytest.mark.skipif("PIPIT_TEST_DATA" not in os.environ, reason="PIPIT_TEST_DATA is not set")
def test_yolox_nano_finds_a_cat_a_cup_and_birds():
    data = Path(os.environ["PIPIT_TEST_DATA"])
    runs = report("detect", data / "models/yolox_nano/model.onnx", data / "photos")["runs"]
    assert [rows_of(run)[:, 5].tolist() for run in runs] == [[15], [41, 60], [14, 14]]
    np.testing.assert_allclose(rows_of(runs[1])[0, :4], [162, 16, 421, 295], atol=1)
