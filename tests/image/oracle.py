"""The steps of preparing a picture, done with Pillow and NumPy."""

import numpy as np
from PIL import Image

BILINEAR, BICUBIC = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def shorter_side(picture, side, resample=BILINEAR):
    return picture.resize([int(side * size / min(picture.size)) for size in picture.size], resample)


def centre(picture, side, start=lambda margin: round(margin / 2)):
    left, top = (start(size - side) for size in picture.size)
    return picture.crop((left, top, left + side, top + side))


def planes(picture, scale=1 / 255, mean=0, std=1):
    return ((np.array(picture, float) * scale - mean) / std).transpose(2, 0, 1)[None]


def assert_close(got, expected):
    np.testing.assert_allclose(got, np.float32(expected), rtol=1e-6, atol=1e-7, strict=True)


def plain_bilinear(picture, size):
    """Without antialiasing, and without rounding."""
    levels = np.array(picture, float)
    for axis, length in (1, size[0]), (0, size[1]):
        own = levels.shape[axis]
        places = (np.arange(length) + 0.5) * own / length - 0.5
        weights = [np.interp(places, np.arange(own), row) for row in np.eye(own)]
        levels = np.moveaxis(np.tensordot(levels, weights, (axis, 0)), -1, axis)
    return levels
