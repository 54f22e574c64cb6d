"""Compares pipit's features and text with transformers', in fp32 on the CPU. See docs/speech.md.

It needs PyTorch, transformers, soundfile and soxr.
"""

import argparse
import difflib
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
import transformers

RATE = 16000


def differing_words(ours: str, theirs: str) -> int:
    edits = difflib.SequenceMatcher(None, ours.split(), theirs.split(), False).get_opcodes()
    return sum(max(b - a, d - c) for kind, a, b, c, d in edits if kind != "equal")


def compare(given: argparse.Namespace, model: Any, recording: Path, scratch: Path) -> None:
    stored, rate = soundfile.read(recording, dtype="float32", always_2d=True)
    samples, path = soxr.resample(stored.mean(axis=1), rate, RATE), scratch / "samples.wav"
    soundfile.write(path, samples, RATE, "FLOAT")

    def pipit(command: str, *options: Any) -> Any:
        arguments = [given.pipit, command, given.model, path, "--device=cpu", "--json", *options]
        return json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)

    processor = transformers.WhisperProcessor.from_pretrained(given.model)
    inputs = processor(samples, sampling_rate=RATE, return_tensors="pt")
    pipit("run", "--output-dir", scratch)
    error = np.abs(np.load(scratch / "output_1.npy") - inputs.input_features.numpy()).max()
    if len(samples) > 30 * RATE:
        whole = {"truncation": False, "padding": "longest", "return_attention_mask": True}
        inputs = processor(samples, sampling_rate=RATE, return_tensors="pt", **whole)
    ids = model.generate(**inputs, return_timestamps=True)[0]
    theirs = processor.decode(ids, skip_special_tokens=True)
    count = differing_words(pipit("transcribe")["runs"][0]["text"], theirs)
    print(
        f"{recording}: features within {error:.1e}; {count} of {len(theirs.split())} words differ"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipit", type=lambda text: Path(text).resolve())
    parser.add_argument("model")
    parser.add_argument("recordings", nargs="+", type=Path)
    given = parser.parse_args()
    model = transformers.WhisperForConditionalGeneration.from_pretrained(given.model).float()
    with tempfile.TemporaryDirectory() as scratch:
        for recording in given.recordings:
            compare(given, model, recording, Path(scratch))


if __name__ == "__main__":
    main()
