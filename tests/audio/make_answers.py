"""Writes answers.npz, with transformers. It needs the packages of models/requirements.txt.

Run it from the repository's root: python -m tests.audio.make_answers
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

from tests.audio.recordings import RATE
from tests.audio.whispers import ANSWERS, CASES, END, IDS, WORDS, samples_of, save_seeded


def features_of(samples, bands=80):
    extract = transformers.WhisperFeatureExtractor(bands, chunk_length=2)
    whole = {"truncation": False, "padding": "longest"} if len(samples) > 2 * RATE else {}
    return extract(samples, sampling_rate=RATE, return_tensors="pt", **whole).input_features


def transcript(model, case):
    seconds, options = CASES[case]
    features = features_of(samples_of(case))
    result = model.generate(features, return_timestamps=True, return_segments=True, **options)
    segments = []
    for segment in result["segments"][0]:
        text = "".join(WORDS[token] for token in segment["tokens"] if token < END).strip()
        times = [float(segment["start"]), min(float(segment["end"]), seconds)]
        if text and times[0] < times[1]:
            segments.append([round(times[0], 2), round(times[1], 2), text])
    detected = list(IDS)[model.detect_language(features, num_segment_frames=200)].strip("<|>")
    return {"language": options.get("language", detected), "segments": segments}


def main():
    kind = transformers.WhisperForConditionalGeneration
    with tempfile.TemporaryDirectory() as work, torch.no_grad():
        model = kind.from_pretrained(save_seeded(Path(work)), attn_implementation="eager")
        transcripts = {case: transcript(model, case) for case in CASES}
        features = features_of(samples_of("short"))
        np.savez_compressed(
            ANSWERS,
            transcripts=json.dumps(transcripts).encode(),
            features_80=features[..., ::9].numpy(),
            features_128=features_of(samples_of("short"), 128)[..., ::9].numpy(),
            hidden=model.model.encoder(features).last_hidden_state[:, ::9].numpy(),
        )


if __name__ == "__main__":
    main()
