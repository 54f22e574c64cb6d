"""Small decoders with seeded weights. decoder_answers.npz has what transformers makes of them."""

import json
from functools import cache
from pathlib import Path

import numpy as np

from tests.models.seeded import header_and_data, safetensors_file, seeded_tensor

ANSWERS = Path(__file__).with_name("decoder_answers.npz")
VOCABULARY = 40
PROMPT = np.random.RandomState(0).randint(0, VOCABULARY, 70).tolist()
KEPT_ROWS = [0, 1, 4, 20, 33, 68, 69]  # of the prompt's logits
GREEDY_FROM, GREEDY_COUNT = 5, 20

SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 96,
}
LLAMA = SIZES | {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}
QWEN2 = SIZES | {"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"]}
QWEN3 = SIZES | {"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"], "head_dim": 32}
GPT2 = {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "vocab_size": VOCABULARY}
GPT2 |= {"n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 72}
TRAINED = {"original_max_position_embeddings": 32}
LLAMA3 = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4} | TRAINED
YARN = {"rope_type": "yarn", "factor": 3, "rope_theta": 100} | TRAINED
SLIDING = {"use_sliding_window": True, "sliding_window": 9}

DECODERS = {
    "llama": LLAMA,
    "llama_tied": LLAMA | {"tie_word_embeddings": True, "rope_theta": 1e8, "rms_norm_eps": 0.1},
    "llama_biased": LLAMA
    | {"attention_bias": True, "mlp_bias": True, "head_dim": 6, "hidden_act": "gelu"}
    | {"num_key_value_heads": None, "intermediate_size": 50},
    "llama3": LLAMA | {"rope_scaling": LLAMA3, "rope_theta": 500},
    "llama_linear": LLAMA | {"rope_scaling": {"type": "linear", "factor": 2.5}},
    "llama_dynamic": LLAMA | {"rope_scaling": {"type": "dynamic", "factor": 2}},
    "llama_yarn": LLAMA
    | {"rope_parameters": YARN | {"beta_fast": 3, "beta_slow": 0.5, "truncate": False}},
    "qwen2": QWEN2 | {"sliding_window": 9, "max_window_layers": 1},
    "qwen2_yarn": QWEN2 | {"rope_scaling": YARN, "max_position_embeddings": 32},
    "qwen2_sliding": QWEN2 | SLIDING | {"max_window_layers": 1},
    "qwen3": QWEN3 | {"tie_word_embeddings": True},
    "qwen3_sliding": QWEN3
    | SLIDING
    | {"layer_types": ["sliding_attention", "full_attention"], "attention_bias": True},
    "gpt2": GPT2,
    "gpt2_scaled": GPT2
    | {"scale_attn_by_inverse_layer_idx": True, "scale_attn_weights": False, "n_inner": 40}
    | {"tie_word_embeddings": False, "activation_function": "relu"},
}


@cache
def answers():
    with np.load(ANSWERS) as file:
        return dict(file)


def decoder_weights(name, shapes=None):
    shapes = shapes or json.loads(answers()["shapes"].item())[name]
    return {tensor: seeded_tensor(tensor, shape) for tensor, shape in shapes.items()}


def save_decoder(folder, name, weights=None, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(DECODERS[name] | settings))
    file = safetensors_file(*header_and_data(weights or decoder_weights(name)))
    (folder / "model.safetensors").write_bytes(file)
    return folder
