"""A DETR with a tiny transformer. Its backbone cannot be small, so its weights repeat.

To write its answer with transformers and timm: python -m tests.models.seeded_detr
"""

import json
import tempfile
import zlib
from pathlib import Path

import numpy as np

from tests.models.seeded import LABELS, safetensors_file, seeded_tensor

ANSWER = Path(__file__).with_name("detr_answer.npz")
CONFIG = LABELS | {"model_type": "detr", "architectures": ["DetrForObjectDetection"]}
CONFIG |= {"d_model": 16, "num_queries": 5, "encoder_layers": 2, "decoder_layers": 2}
CONFIG |= {"encoder_attention_heads": 2, "decoder_attention_heads": 4}
CONFIG |= {"encoder_ffn_dim": 24, "decoder_ffn_dim": 20}
PICTURES = np.random.RandomState(0).standard_normal((2, 3, 70, 40)).astype(np.float32)


def tensor(name, shape):
    if len(shape) < 4:
        return seeded_tensor(name, shape) / (4 if name.endswith("bn3.weight") else 1)
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(10007)
    return np.resize(np.float32(values / np.sqrt(np.prod(shape[1:]))), shape)


def save_folder(folder, shapes, **settings):
    weights = {name: tensor(name, shape) for name, shape in shapes.items()}
    header, end = {}, 0
    for name, array in weights.items():
        offsets = [end, end := end + array.nbytes]
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": offsets}
    with open(folder / "model.safetensors", "wb") as file:
        file.writelines([safetensors_file(header, b""), *(a.data for a in weights.values())])
    (folder / "config.json").write_text(json.dumps(CONFIG | settings))
    return folder


def main():
    import torch
    import transformers

    from tests.models.make_answers import saved_shapes

    kind = transformers.DetrForObjectDetection
    with tempfile.TemporaryDirectory() as work:
        shapes = saved_shapes(kind, CONFIG | {"use_pretrained_backbone": False}, Path(work))
        model = kind.from_pretrained(save_folder(Path(work), shapes), attn_implementation="eager")
        with torch.no_grad():
            result = model(torch.from_numpy(PICTURES))
    text = json.dumps(shapes).encode()
    np.savez_compressed(ANSWER, shapes=text, logits=result.logits, boxes=result.pred_boxes)


if __name__ == "__main__":
    main()
