"""Decoded pixels are Pillow's, and bad files are refused by their cause."""

import io
import os
import struct
import tarfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.cli.harness import assert_same, identity, noise, outputs, refusal, save_image

ORIENTATION = 0x0112


def decoded(folder, file, channels=3):
    return outputs(identity(folder, f"uint8[H,W,{channels}]"), file)[0]


def pillows(file):
    picture = ImageOps.exif_transpose(Image.open(file))
    if picture.mode == "I;16":  # converting would clip it
        picture = Image.fromarray((np.array(picture) >> 8).astype(np.uint8))
    return np.array(picture.convert("RGB"))


def difference(folder, file):
    got, expected = decoded(folder, file), pillows(file)
    assert got.shape == expected.shape
    return np.abs(got.astype(int) - expected)


def smooth():
    return noise(5, 4).resize((83, 61), Image.Resampling.BICUBIC)


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "kind, mode",
    [("PNG", mode) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]]
    + [("BMP", "RGB"), ("BMP", "P"), ("GIF", "P"), ("PPM", "RGB"), ("PPM", "L")],
)
def test_lossless_formats_under_a_wrong_name(tmp_path, kind, mode):
    picture = noise(19, 11).convert(mode)
    if "A" in mode:
        picture.putalpha(noise(19, 11, 1).convert("L"))
    file = save_image(tmp_path, picture, "PHOTO.JPG", format=kind)
    assert_same(decoded(tmp_path, file), pillows(file))
    assert_same(decoded(tmp_path, file, 1)[..., 0], np.array(Image.open(file).convert("L")))


@pytest.mark.parametrize(
    "mode, options",
    [("RGB", {}), ("RGB", {"progressive": True}), ("RGB", {"subsampling": 0}), ("L", {})]
    + [("CMYK", {})],
)
def test_jpeg(tmp_path, mode, options):
    apart = difference(tmp_path, save_image(tmp_path, smooth().convert(mode), "x.jpg", **options))
    assert apart.mean() < 0.2 and apart.max() <= 3


@pytest.mark.parametrize("transparency", [{}, {"transparency": 0}, {"transparency": 5}])
@pytest.mark.parametrize("options", [{}, {"include_color_table": True}, {"comment": "a" * 300}])
@pytest.mark.parametrize("margin", [0, 3])
def test_gif_pixels_that_are_not_drawn(tmp_path, transparency, options, margin):
    picture = noise(19, 17).quantize(8)
    content = bytearray(encoded(picture, "GIF", **transparency, **options))
    struct.pack_into("<2H", content, 6, 19 + 2 * margin, 17 + 2 * margin)
    content[11] = 2  # the background colour, which Pillow does not use
    frame = content.index(b"," + struct.pack("<4H", 0, 0, 19, 17))
    struct.pack_into("<2H", content, frame + 1, margin, margin)
    (tmp_path / "x.gif").write_bytes(content)
    assert_same(decoded(tmp_path, tmp_path / "x.gif"), pillows(tmp_path / "x.gif"))


def test_sixteen_bits_are_scaled(tmp_path):
    picture = Image.fromarray(np.uint16([[0, 0x00FF, 0x8080, 0xFFFF]]))
    assert decoded(tmp_path, save_image(tmp_path, picture), 1).ravel().tolist() == [0, 0, 128, 255]
    for white, samples in [(65535, [0, 255, 0x8080, 65535]), (1023, [0, 4, 513, 1023])]:
        header = f"P5\n# made by a camera\n4 1\n{white}\n".encode()
        (tmp_path / "x.pgm").write_bytes(header + struct.pack(">4H", *samples))
        assert decoded(tmp_path, tmp_path / "x.pgm", 1).ravel().tolist() == [0, 1, 128, 255]


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("name, endian", [("x.jpg", "<"), ("x.jpg", ">"), ("x.png", ">")])
def test_exif_orientation(tmp_path, orientation, name, endian):
    exif = Image.Exif()
    exif.endian = endian
    exif[ORIENTATION] = orientation
    assert difference(tmp_path, save_image(tmp_path, smooth(), name, exif=exif)).mean() < 0.2


def test_xmp_orientation_yields_to_exif(tmp_path):
    exif = Image.Exif()
    exif[ORIENTATION] = 3
    for options in [{}, {"exif": exif}]:
        file = save_image(tmp_path, smooth(), "x.jpg", xmp=b'<a tiff:Orientation="6"/>', **options)
        assert difference(tmp_path, file).mean() < 0.2


def refused(folder, content):
    (folder / "x.png").write_bytes(content)
    message = refusal("run", identity(folder, "uint8[H,W,3]"), folder / "x.png")
    return message.partition("x.png: ")[2]


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "GIF", "PPM"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.95])
def test_cut_off_files(tmp_path, kind, share):
    content = encoded(smooth(), kind)
    assert "cut off" in refused(tmp_path, content[: int(len(content) * share)])


@pytest.mark.parametrize("kind", ["WebP", "AVIF", "TIFF", "HEIC"])
def test_other_formats_are_named(tmp_path, kind):
    content = b"\0\0\0\x18ftypheic" + bytes(20) if kind == "HEIC" else encoded(smooth(), kind)
    assert f"{kind} files are not supported" in refused(tmp_path, content)


def claiming(kind, side):
    """A small file whose header claims a square of this side."""
    content = bytearray(encoded(smooth(), kind))
    if kind == "PNG":
        struct.pack_into(">2I", content, 16, side, side)
        struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    elif kind == "JPEG":
        struct.pack_into(">2H", content, content.index(b"\xff\xc0") + 5, side, side)
    elif kind == "BMP":
        struct.pack_into("<2i", content, 18, side, -side)
    elif kind == "GIF":
        struct.pack_into("<2H", content, 6, side, side)
    return bytes(content).replace(b"P6\n83 61", f"P6\n{side} {side}".encode())


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "GIF", "PPM"])
@pytest.mark.parametrize("side", [16385, 65535])
def test_pixel_limit(tmp_path, kind, side):
    assert f"{side}x{side} pixels is too large" in refused(tmp_path, claiming(kind, side))


@pytest.fixture
def data():
    if "PIPIT_TEST_DATA" not in os.environ:
        pytest.skip("PIPIT_TEST_DATA is not set")
    return Path(os.environ["PIPIT_TEST_DATA"])


@pytest.mark.filterwarnings("ignore:Palette images")
def test_pngsuite(tmp_path, data):
    with tarfile.open(data / "pngsuite.tar.xz") as archive:
        files = {Path(item.name).name: archive.extractfile(item) for item in archive}
        names = [name for name in files if name.endswith(".png")]
        for name in names:
            (tmp_path / name).write_bytes(files[name].read())
    largest = {name: difference(tmp_path, tmp_path / name).max() for name in names}
    print(f"{len(names)} files, largest difference {max(largest.values())}")
    assert len(names) == 161 and [name for name in names if largest[name] > 1] == []


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_real_photos_are_upright(tmp_path, data, orientation):
    apart = difference(tmp_path, data / f"exif/Landscape_{orientation}.jpg")
    print(f"mean difference {apart.mean():.4f}, largest {apart.max()}")
    assert apart.shape[1] > apart.shape[0] and apart.mean() < 0.2
