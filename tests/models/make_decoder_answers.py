"""Writes decoder_answers.npz, with transformers. It needs the packages of models/requirements.txt.

Run it from the repository's root: python -m tests.models.make_decoder_answers
"""

import copy
import json
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

from tests.models.make_answers import saved_shapes
from tests.models.seeded_decoders import (
    ANSWERS,
    DECODERS,
    GREEDY_COUNT,
    GREEDY_FROM,
    KEPT_ROWS,
    PROMPT,
    decoder_weights,
    save_decoder,
)


def greedy(model, penalty):
    ids = torch.tensor([PROMPT[:GREEDY_FROM]])
    penalise = transformers.RepetitionPenaltyLogitsProcessor(penalty)
    for _ in range(GREEDY_COUNT):
        best = penalise(ids, model(ids).logits[:, -1]).argmax(-1, keepdim=True)
        ids = torch.cat([ids, best], 1)
    return ids[0, GREEDY_FROM:].numpy()


@torch.no_grad()
def main():
    shapes, outputs = {}, {}
    for name, config in DECODERS.items():
        kind = getattr(transformers, config["architectures"][0])
        with tempfile.TemporaryDirectory() as work:
            shapes[name] = saved_shapes(kind, copy.deepcopy(config), Path(work, "blank"))
            folder = save_decoder(Path(work, "seeded"), name, decoder_weights(name, shapes[name]))
            model = kind.from_pretrained(folder, attn_implementation="eager")
            outputs[f"{name}/logits"] = model(torch.tensor([PROMPT])).logits[0, KEPT_ROWS].numpy()
            outputs[f"{name}/greedy"] = greedy(model, 1.0)
            outputs[f"{name}/penalised"] = greedy(model, 1.5)
    np.savez_compressed(ANSWERS, shapes=json.dumps(shapes).encode(), **outputs)


if __name__ == "__main__":
    main()
