"""Fourier transforms, windows and mel filters. NumPy gives the transforms, in float64."""

import numpy as np
from builder import Family, floats, ints, onnx_type

family = Family("signal")

# One product; stages, also of a large prime; and Bluestein's, for a larger one.
LENGTHS = [1, 2, 15, 16, 400, 1024, 1200, 2 * 3 * 127, 1031]


def signal(g, shape, parts, length):
    """A signal whose spectrum is of about unit size, as an array and as complex numbers."""
    x = g.array([*shape, parts], g.choice(["float32"] * 3 + ["float64"])) / length**0.5
    return x, x.astype(float) @ [1, 1j][:parts]


def with_parts(z, dtype):
    return np.stack([z.real, z.imag] if np.iscomplexobj(z) else [z], -1).astype(dtype)


@family.recipe(18)
def dft(g):
    g.since(17)
    length, inverse, onesided = LENGTHS[g.number % len(LENGTHS)], g.maybe(1), g.maybe(1)
    parts = (2 if inverse else 1) if onesided else g.randint(1, 2)
    shape, axis = g.sizes(3, 1, 2), g.choice([None, 0, 2, -3])
    at = {None: 1 if g.opset < 20 else 2, -3: 1}.get(axis, axis)
    given = length if length < 16 or g.chance() else None
    whole = length // 2 + 1 if inverse and onesided else length
    shape[at] = whole if given is None else max(whole + g.randint(-3, 3), 1)
    x, z = signal(g, shape, parts, 1 / length if inverse else length)
    transform = [[np.fft.fft, np.fft.ifft], [np.fft.rfft, np.fft.irfft]][onesided or 0][
        inverse or 0
    ]
    g.expected = [with_parts(transform(z, given, at), x.dtype)]
    inputs = [g.input(x), None if given is None else g.either(ints(given))]
    if g.opset < 20:
        return g.op("DFT", *inputs, axis=axis, inverse=inverse, onesided=onesided)
    inputs.append(None if axis is None else ints(axis))
    return g.op("DFT", *inputs, inverse=inverse, onesided=onesided)


@family.recipe(6)
def stft(g):
    g.since(17)
    length, step = [(20, 5), (16, 3), (6, 8), (400, 160), (1024, 256), (9, 9)][g.number]
    onesided = 0 if g.number % 3 == 1 else None
    x, z = signal(g, [2, length + 3 * step + 2], 2 if g.number == 1 else 1, length)
    window = g.array([length], x.dtype, 0, 1) if g.number != 2 else None
    frames = np.lib.stride_tricks.sliding_window_view(z, length, axis=1)[:, ::step]
    frames = frames if window is None else frames * window
    g.expected = [with_parts((np.fft.fft if onesided == 0 else np.fft.rfft)(frames), x.dtype)]
    inputs = [g.input(x[..., 0] if g.number == 0 else x), g.either(ints(step))]
    inputs += [None if window is None else g.either(window), None if g.number % 2 else ints(length)]
    return g.op("STFT", *inputs, onesided=onesided)


@family.recipe(4)
def windows(g):
    g.since(17)
    size = g.either(np.array(g.randint(2, 99), g.choice(["int32", "int64"])))
    attributes = {"periodic": g.number % 2, "output_datatype": [None, 11][g.number // 2]}
    return [g.op(f"{name}Window", size, **attributes) for name in ["Blackman", "Hamming", "Hann"]]


@family.recipe(2)
def hamming_window_with_coefficients(g):
    g.opset = 29
    attributes = {"alpha": 0.7, "beta": 0.3} if g.number else {}
    return g.by_reference(g.op("HammingWindow", g.input(ints(12)), **attributes))


@family.recipe(3)
def mel_weight_matrix(g):
    g.since(17)
    sizes = [(8, 16, 8192), (80, 400, 16000), (40, 511, 22050)][g.number]
    edges = floats(g.choice([0, 20, 300])), floats(sizes[2] / 2 - (400 if g.number else 0))
    output_datatype = onnx_type("float64") if g.number == 2 else None
    return g.op("MelWeightMatrix", *map(ints, sizes), *edges, output_datatype=output_datatype)
