"""Writes answers.npz, with transformers. It needs the packages of models/requirements.txt.

Run it from the repository's root: python -m tests.models.make_answers
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
import transformers

from tests.models.seeded import ANSWERS, CASES, save_folder, seeded_inputs, seeded_weights


def saved_shapes(kind, config, folder):
    """The names that a checkpoint has are not always those of the model's own modules."""
    kind(kind.config_class.from_dict(dict(config))).save_pretrained(folder)
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    return {name: array.shape for name, array in tensors.items() if array.dtype == np.float32}


def main():
    shapes, outputs = {}, {}
    for name, (config, _) in CASES.items():
        kind = getattr(transformers, config["architectures"][0])
        with tempfile.TemporaryDirectory() as work:
            shapes[name] = saved_shapes(kind, config, Path(work, "blank"))
            folder = save_folder(Path(work, "seeded"), name, seeded_weights(name, shapes[name]))
            model = kind.from_pretrained(folder, attn_implementation="eager")
            if "Masked" in kind.__name__:
                model = model.base_model
            inputs = {key: torch.from_numpy(array) for key, array in seeded_inputs(name).items()}
            with torch.no_grad():
                outputs |= {f"{name}/{key}": y.numpy() for key, y in model(**inputs).items()}
    np.savez_compressed(ANSWERS, shapes=json.dumps(shapes).encode(), **outputs)


if __name__ == "__main__":
    main()
