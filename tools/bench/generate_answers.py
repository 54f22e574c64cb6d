"""Holds pipit's decoders to transformers, on ten prompts. See docs/generate.md.

At fp32, 64 greedy tokens must be those of transformers. On a GPU, the logits' error at fp16 must
also be at most twice that of PyTorch's fp16. Both errors are against PyTorch's fp32.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import torch
import transformers
from numpy.typing import NDArray

LENGTHS = [1, 2, 15, 33, 100, 257, 512, 513, 1100, 2000]
NEW_TOKENS = 64
COMPARED_ROWS = 4  # of logits: the prompt's last, and then those of single tokens
SEEDED_SIZES = {
    "vocab_size": 8000,
    "hidden_size": 576,
    "num_hidden_layers": 6,
    "num_attention_heads": 9,
    "max_position_embeddings": 4096,
    "initializer_range": 0.05,  # at the usual 0.02, attention is flat and one token repeats
    "tie_word_embeddings": False,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GROUPED_SIZES = {"intermediate_size": 1536, "num_key_value_heads": 3}


def find_folder(name: str, scratch: Path) -> Path:
    if name.startswith("seeded:"):
        kind = name.removeprefix("seeded:")
        sizes = SEEDED_SIZES | ({} if kind == "gpt2" else GROUPED_SIZES)
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, **sizes)
        model = transformers.AutoModelForCausalLM.from_config(config)
        model.bfloat16().save_pretrained(scratch / kind)
        return scratch / kind
    if Path(name).exists():
        return Path(name)
    return Path(huggingface_hub.hf_hub_download(name, "model.safetensors")).parent


def make_prompts(folder: Path, config: Any, most: int) -> list[list[int]]:
    """Stretches of pipit's own manual, or seeded ids where there is no tokenizer."""
    random = np.random.default_rng(0)
    ids = random.integers(config.vocab_size, size=5 * LENGTHS[-1]).tolist()
    if (folder / "tokenizer.json").exists():
        manual = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
        ids = transformers.AutoTokenizer.from_pretrained(folder)(manual, verbose=False)["input_ids"]
    lengths = [min(n, most, config.max_position_embeddings - NEW_TOKENS) for n in LENGTHS]
    return [ids[random.integers(len(ids) - n) :][:n] for n in lengths]


def drive(driver: Path, folder: Path, words: list[str]) -> list[Any]:
    done = subprocess.run([driver, folder, *words], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()]


def feed(ids: list[int]) -> str:
    return "feed=" + ",".join(map(str, ids))


def logits_along(model: Any, prompt: list[int], reply: list[int]) -> NDArray[np.float32]:
    """Those from which each token of the reply is chosen."""
    ids = torch.tensor([prompt + reply[:-1]], device=model.device)
    with torch.no_grad():
        return np.asarray(model(ids, logits_to_keep=len(reply)).logits[0].float().cpu())


def check_tokens(prompt: list[int], reply: list[int], exact: NDArray[np.float32]) -> bool:
    departures = np.flatnonzero(exact.argmax(1) != reply)
    verdict = f"all {len(reply)} equal, {len(set(reply))} of them distinct"
    if len(departures):
        at = departures[0]
        verdict = f"token {at} DEPARTS, {exact[at].max() - exact[at, reply[at]]:.1e} below the best"
    print(f"  a prompt of {len(prompt):4}: {verdict}")
    return not len(departures)


def check_halves(ours: NDArray[np.float32], theirs: NDArray[np.float32]) -> bool:
    """Takes the two errors."""
    passed = True
    errors = np.abs([ours, theirs]).reshape(2, -1)
    measures = {"largest": errors.max(1), "rms": np.sqrt(np.square(errors).mean(1))}
    for name, (our_error, their_error) in measures.items():
        print(f"  fp16 logits, {name} error: pipit {our_error:.2e}, PyTorch {their_error:.2e}")
        passed &= bool(our_error <= 2 * their_error)
    return passed


def check_model(given: argparse.Namespace, folder: Path) -> bool:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompts = make_prompts(folder, model.config, given.longest)
    words = ["cuda"] * (given.device == "cuda")
    for prompt in prompts:
        words += ["clear", feed(prompt), f"steps={NEW_TOKENS - 1}"]
    turns = list(zip(prompts, drive(given.driver, folder, words), strict=True))
    exact = [logits_along(model.to(given.device), *turn) for turn in turns]
    verdicts = [check_tokens(*turn, rows) for turn, rows in zip(turns, exact, strict=True)]
    if given.device == "cpu":
        return all(verdicts)

    words = ["cuda", "fp16"]
    for prompt, reply in turns:
        words.append("clear")
        for count in range(COMPARED_ROWS):
            words += [feed(prompt + reply[:count]), "take", "logits=1"]
    with ThreadPoolExecutor() as pool:
        answers = pool.submit(drive, given.driver, folder, words)
        halved = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float16)
        theirs = [logits_along(halved.cuda(), *turn)[:COMPARED_ROWS] for turn in turns]
    expected = np.concatenate([rows[:COMPARED_ROWS] for rows in exact])
    ours = np.array(answers.result()[1::2], np.float32)
    return check_halves(ours - expected, np.concatenate(theirs) - expected) and all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "driver", type=lambda text: Path(text).resolve(), help="//tests/models:driver"
    )
    parser.add_argument("models", nargs="+", help="folders, hub names, or such as seeded:qwen3")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--longest", type=int, default=LENGTHS[-1], help="cuts the prompts")
    given = parser.parse_args()
    transformers.logging.disable_progress_bar()
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.models:
            print(name, "on", given.device, flush=True)
            passed &= check_model(given, find_folder(name, Path(scratch)))
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
