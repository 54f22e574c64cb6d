"""Times Whisper from samples to text, beside a peer, taking turns. See docs/speech.md.

cpu  CTranslate2, in fp32 and in int8
gpu  transformers in fp16, with a static cache and torch.compile

MODEL is a folder, or `tiny` or `small` for seeded weights of that shape, which always give --tokens
tokens. All decode greedily, as English. pipit also predicts timestamps; transformers is spared
that, since it is faster without. Both races need PyTorch and transformers.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
Transcribe = Callable[[], tuple[int, str]]  # gives the number of tokens, and the text

RATE = 16000
SHAPES = {"tiny": (384, 4), "small": (768, 12)}  # the width and the layers
END, START, ENGLISH, TRANSLATE, TRANSCRIBE, NO_TIMESTAMPS = 50257, 50258, 50259, 50358, 50359, 50363
VOCABULARY = 51865


class Result(NamedTuple):
    seconds: float
    cpu_seconds: float
    tokens: int
    text: str


def save_seeded(folder: Path, size: str, tokens: int) -> Path:
    import tokenizers
    import torch
    import transformers

    width, layers = SHAPES[size]
    sizes = {"layers": layers, "attention_heads": width // 64, "ffn_dim": 4 * width}
    settings = {f"{side}_{key}": n for side in ["encoder", "decoder"] for key, n in sizes.items()}
    torch.manual_seed(0)
    config = transformers.WhisperConfig(d_model=width, **settings)
    model = transformers.WhisperForConditionalGeneration(config)
    # The position decides each token, so that the text never falls into a loop.
    torch.nn.init.normal_(model.model.decoder.embed_positions.weight)
    model.save_pretrained(folder)
    generation = {
        "decoder_start_token_id": START,
        "eos_token_id": END,
        "pad_token_id": END,
        "no_timestamps_token_id": NO_TIMESTAMPS,
        "lang_to_id": {"<|en|>": ENGLISH},
        "task_to_id": {"translate": TRANSLATE, "transcribe": TRANSCRIBE},
        "is_multilingual": True,
        "max_new_tokens": tokens,
        # Only words and one opening timestamp are left.
        "suppress_tokens": [i for i in range(END, VOCABULARY) if i != NO_TIMESTAMPS + 1],
    }
    (folder / "generation_config.json").write_text(json.dumps(generation))
    words = tokenizers.models.BPE({f" w{i}": i for i in range(VOCABULARY)}, [])
    tokenizers.Tokenizer(words).save(str(folder / "tokenizer.json"))
    return folder


def read_samples(recording: Path | None) -> Samples:
    if not recording:
        return np.random.default_rng(0).uniform(-0.3, 0.3, 30 * RATE).astype(np.float32)
    import soundfile
    import soxr

    stored, rate = soundfile.read(recording, dtype="float32", always_2d=True)
    samples: Samples = soxr.resample(stored.mean(axis=1), rate, RATE)[: 30 * RATE]
    return samples


def open_text_and_features(folder: Path) -> tuple[Any, Any]:
    import tokenizers
    import transformers

    bands = json.loads((folder / "config.json").read_text())["num_mel_bins"]
    words = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    return words, transformers.WhisperFeatureExtractor(bands)


def open_transformers(folder: Path, samples: Samples, compiles: bool) -> Transcribe:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    words, extract = open_text_and_features(folder)
    kind = transformers.WhisperForConditionalGeneration
    model = kind.from_pretrained(folder, dtype=torch.float16, attn_implementation="sdpa").cuda()
    if compiles:
        # With a static cache, generate() compiles the decoder's step into a CUDA graph.
        model.generation_config.cache_implementation = "static"
        model.model.encoder.compile()

    def transcribe() -> tuple[int, str]:
        features = extract(samples, sampling_rate=RATE, return_tensors="pt", device="cuda")
        ids = model.generate(features.input_features.cuda().half(), language="en")[0].tolist()
        return len(ids), words.decode(ids)

    return transcribe


def open_ctranslate2(folder: Path, samples: Samples, kind: str, threads: int) -> Transcribe:
    import ctranslate2
    import torch

    if threads:
        torch.set_num_threads(threads)
    words, extract = open_text_and_features(folder)
    with tempfile.TemporaryDirectory() as converted:
        ctranslate2.converters.TransformersConverter(str(folder)).convert(converted, force=True)
        compute_type = {"fp32": "float32", "int8": "int8"}[kind]
        model = ctranslate2.models.Whisper(
            converted, compute_type=compute_type, intra_threads=threads
        )
    prompt = [
        words.token_to_id(f"<|{word}|>") for word in ["startoftranscript", "en", "transcribe"]
    ]

    def transcribe() -> tuple[int, str]:
        features = extract(samples, sampling_rate=RATE, return_tensors="pt").input_features
        view = ctranslate2.StorageView.from_array(features.contiguous().numpy())
        ids = model.generate(view, [prompt], beam_size=1)[0].sequences_ids[0]
        return len(ids) + 1, words.decode([i for i in ids if i < prompt[0]])

    return transcribe


def timed(transcribe: Transcribe) -> Result:
    start, cpu_start = time.perf_counter(), time.process_time()
    answer = transcribe()
    return Result(time.perf_counter() - start, time.process_time() - cpu_start, *answer)


@contextmanager
def open_pipit(*command: object) -> Iterator[Callable[[], Result]]:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), **pipes) as process:

        def run() -> Result:
            assert process.stdin and process.stdout
            print(file=process.stdin, flush=True)
            fields = process.stdout.readline().split(" ", 3)
            if len(fields) < 4:
                sys.exit("pipit failed")
            return Result(float(fields[0]), float(fields[1]), int(fields[2]), fields[3])

        yield run


def report(name: str, results: list[Result]) -> float:
    seconds = statistics.median(result.seconds for result in results)
    cpu_seconds = statistics.median(result.cpu_seconds for result in results)
    _, _, tokens, text = results[-1]
    figures = f"{1e3 * seconds:9.2f} ms {1e3 * cpu_seconds:9.2f} CPU ms {tokens:4} tokens"
    print(f"{name:18}{figures}  {text.strip()[:50]}", flush=True)
    return seconds


def race(given: argparse.Namespace, scratch: Path) -> None:
    seeded = given.model in SHAPES
    folder = save_seeded(scratch, given.model, given.tokens) if seeded else Path(given.model)
    samples = read_samples(given.recording)
    samples.tofile(scratch / "samples")
    gpu = given.race == "gpu"
    for kind in ["fp16"] if gpu else ["fp32", "int8"]:
        if gpu:
            name, peer = "transformers", open_transformers(folder, samples, not given.eager)
        else:
            name, peer = "CTranslate2", open_ctranslate2(folder, samples, kind, given.threads)
        command = [folder, scratch / "samples", "cuda" if gpu else "cpu", kind, given.threads]
        warm_up = 3 if gpu else 1
        with open_pipit(given.program, *command) as run_pipit:
            rounds = [(run_pipit(), timed(peer)) for _ in range(warm_up + given.rounds)][warm_up:]
        ours = report(f"pipit {kind}", [pair[0] for pair in rounds])
        theirs = report(f"{name} {kind}", [pair[1] for pair in rounds])
        print(f"pipit is {theirs / ours:.2f} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("race", choices=["cpu", "gpu"])
    parser.add_argument(
        "program", type=lambda text: Path(text).resolve(), help="transcribe_samples"
    )
    parser.add_argument("model")
    parser.add_argument("recording", nargs="?", type=Path, help="its first 30 s, in place of noise")
    parser.add_argument("--tokens", type=int, default=100)
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--eager", action="store_true", help="do not compile transformers' model")
    given = parser.parse_args()
    if given.race == "cpu" and (given.model in SHAPES or not given.recording):
        parser.error("the race on the CPU takes a model's folder and a recording")
    with tempfile.TemporaryDirectory() as scratch:
        race(given, Path(scratch))


if __name__ == "__main__":
    main()
