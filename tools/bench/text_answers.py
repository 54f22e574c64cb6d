"""Holds real text models in pipit to sentence-transformers and transformers. See docs/text.md."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer

TOLERANCE = 1e-4
SHORT = [
    "When does the ferry leave?",
    "Slow to start, but I stayed.",
    "",
    "  spaces\taround  ",
    "Die Fähre nach Rügen fährt um 9:30 Uhr.",
    "渡し船は九時に出ます。",
    "Паром отходит в девять 🙂",
    "A [MASK] or a <mask> among words",
]
TEXTS = SHORT + [" ".join(SHORT * 20)[:length] for length in [60, 130, 135, 400, 1000, 4000]]
QUESTION = "At what time can I cross to the island?"


def report(pipit: Path, *arguments: str) -> Any:
    command = [str(pipit), *arguments, "--lines=-", "--json"]
    done = subprocess.run(command, input="\n".join(TEXTS), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def embedding_error(pipit: Path, name: str) -> float:
    ours, _, theirs = name.partition("=")
    model = SentenceTransformer(theirs or ours, device="cpu")
    if theirs:  # an export without the files of sentence-transformers has only the first modules
        model = SentenceTransformer(modules=list(model)[:2], device="cpu")
        model.max_seq_length = transformers.AutoTokenizer.from_pretrained(ours).model_max_length
    expected = model.encode(TEXTS, batch_size=1)
    got = np.array(report(pipit, "embed", ours)["embeddings"])
    return float(np.abs(got - expected).max())


def logit_error(pipit: Path, name: str, pairs: bool) -> float:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    runs = report(pipit, "run", name, *[f"--text={QUESTION}"] * pairs)["runs"]
    error = 0.0
    for text, run in zip(TEXTS, runs, strict=True):
        texts = [[QUESTION], [text]] if pairs else [[text]]
        with torch.no_grad():
            logits = model(**tokenizer(*texts, truncation=True, return_tensors="pt")).logits[0]
        got = run["outputs"][0]["first_values"]
        error = max(error, np.abs(got - logits.numpy()[: len(got)]).max())
    return error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipit", type=lambda text: Path(text).resolve())
    parser.add_argument("--embed", nargs="+", default=[], help="a name, or BARE_EXPORT=ORIGINAL")
    parser.add_argument("--classify", nargs="+", default=[])
    parser.add_argument("--pairs", nargs="+", default=[])
    given = parser.parse_args()
    errors = {name: embedding_error(given.pipit, name) for name in given.embed}
    for name in given.classify + given.pairs:
        errors[name] = logit_error(given.pipit, name, name in given.pairs)
    for name, error in errors.items():
        print(f"{error:.1e}  {name}")
    return int(not all(error <= TOLERANCE for error in errors.values()))


if __name__ == "__main__":
    sys.exit(main())
