"""Decoders give the answers of transformers, however their tokens reach the cache."""

import numpy as np
import pytest

from tests.models.driving import drive, failure, feed
from tests.models.seeded import narrowed
from tests.models.seeded_decoders import (
    DECODERS,
    GREEDY_COUNT,
    GREEDY_FROM,
    KEPT_ROWS,
    LLAMA3,
    PROMPT,
    VOCABULARY,
    answers,
    decoder_weights,
    save_decoder,
)

START = feed(PROMPT[:GREEDY_FROM])
GREEDY = f"steps={GREEDY_COUNT - 1}"


def assert_close(got, wanted):
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=3e-5)


@pytest.mark.parametrize("name", DECODERS)
def test_answers_of_transformers(tmp_path, name):
    growing = [word for row in KEPT_ROWS for word in (feed(PROMPT[: row + 1]), "logits=1")]
    whole = ["clear", feed(PROMPT), "logits=1"]
    choices = [START, GREEDY, "sample=0,0,0,1.5,0", START, GREEDY]
    *rows, last, greedy, penalised = drive(save_decoder(tmp_path, name), *growing, *whole, *choices)
    assert_close(rows, answers()[f"{name}/logits"])
    assert_close(last, rows[-1])
    assert greedy.tolist() == answers()[f"{name}/greedy"].tolist()
    assert penalised.tolist() == answers()[f"{name}/penalised"].tolist()


@pytest.mark.parametrize("kernels", [[], ["reference"]])
def test_all_logits(tmp_path, kernels):
    words = [*kernels, "all", feed(PROMPT[:21]), "logits=21", START, GREEDY]
    rows, greedy = drive(save_decoder(tmp_path, "qwen3"), *words)
    assert_close(rows.reshape(21, -1)[KEPT_ROWS[:4]], answers()["qwen3/logits"][:4])
    assert greedy.tolist() == answers()["qwen3/greedy"].tolist()


def test_a_prompt_of_many_chunks_equals_its_steps(tmp_path):
    save_decoder(tmp_path, "llama", max_position_embeddings=1200)
    chosen, stepped = drive(tmp_path, "sample=5,0,0,1.2,1", START, "steps=1100", "logits=1")
    text = PROMPT[:GREEDY_FROM] + chosen.tolist()
    last, fed = drive(tmp_path, "sample=5,0,0,1.2,1", feed(text[:-1]), "take", "logits=1")
    assert_close(fed, stepped)
    assert last.tolist() == text[-1:]


def test_a_text_that_departs_from_the_cache(tmp_path):
    other = PROMPT[:10] + PROMPT[:30]
    words = [feed(other), "steps=3", "step", feed(PROMPT[:34]), "logits=1"]
    assert_close(drive(save_decoder(tmp_path, "llama"), *words)[1], answers()["llama/logits"][4])


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_padding_past_the_end_of_the_context(tmp_path, name):
    save_decoder(tmp_path, name)
    words = ["context=70", feed(PROMPT[:61]), feed(PROMPT), "logits=1", "steps=5"]
    logits, chosen = drive(tmp_path, *words)
    assert_close(logits, answers()[f"{name}/logits"][-1])
    assert chosen.tolist() == [logits.argmax()]
    assert "no room" in failure(tmp_path, "context=70", feed(PROMPT), "step")


def test_memory_stays_flat(tmp_path):
    turn = [START, "steps=90", feed(PROMPT), "clear", "memory"]
    results = drive(save_decoder(tmp_path, "llama"), *turn * 6)
    assert len({int(used) for used in results[3::2]}) == 1


def test_one_seed_gives_one_text(tmp_path):
    turns = [word for seed in (1, 2, 1) for word in (f"sample=2,0,0,0,{seed}", START, GREEDY)]
    first, other, again = drive(save_decoder(tmp_path, "llama"), *turns)
    assert first.tolist() == again.tolist() != other.tolist()


@pytest.mark.parametrize(("top_k", "top_p"), [(0, 1), (6, 1), (0, 0.6), (12, 0.7)])
def test_draws_follow_the_probabilities(tmp_path, top_k, top_p):
    temperature, count = 1.3, 1500
    one = feed(PROMPT[:1])
    draws = [(f"sample={temperature},{top_k},{top_p},0,{i}", one, "take") for i in range(count)]
    tokens = drive(save_decoder(tmp_path, "llama"), *(word for draw in draws for word in draw))
    logits = answers()["llama/logits"][0]
    order = np.argsort(-logits)[: top_k or None]
    shares = np.exp(logits[order] / temperature)
    shares[np.cumsum(shares) - shares >= top_p * shares.sum()] = 0
    wanted = np.zeros(VOCABULARY)
    wanted[order] = count * shares / shares.sum()
    got = np.bincount(np.concatenate(tokens), minlength=VOCABULARY)
    assert np.all(np.abs(got - wanted) <= 4.5 * np.sqrt(wanted))


@pytest.mark.parametrize("name", ["llama_tied", "llama_biased", "gpt2"])
@pytest.mark.parametrize("kind", ["float16", "bfloat16"])
def test_16_bit_weights_stay_so(tmp_path, name, kind):
    narrow, wide = narrowed(decoder_weights(name), kind)
    words = ["context=24"]
    words += [word for count in (1, 4, 23) for word in (feed(PROMPT[:count]), "logits=1")]
    *got, narrow_bytes = drive(save_decoder(tmp_path, name, narrow), *words, "memory")
    *wanted, wide_bytes = drive(save_decoder(tmp_path, name, wide), *words, "memory")
    assert_close(got, wanted)
    assert narrow_bytes < wide_bytes


@pytest.mark.parametrize("name", ["llama_tied", "llama_biased", "gpt2"])
@pytest.mark.parametrize(("weights", "least", "most"), [("int8", 1e-3, 0.03), ("int4", 0.03, 0.3)])
def test_quantised_weights(tmp_path, name, weights, least, most):
    save_decoder(tmp_path, name, narrowed(decoder_weights(name), "bfloat16")[0])
    words = [word for count in (1, 21) for word in (feed(PROMPT[:count]), "logits=1")]
    got, wanted = np.array(drive(tmp_path, weights, *words)), np.array(drive(tmp_path, *words))
    assert least < np.linalg.norm(got - wanted) / np.linalg.norm(wanted) < most


def test_a_checkpoint_without_the_heads_prefix(tmp_path):
    weights = {key.removeprefix("transformer."): x for key, x in decoder_weights("gpt2").items()}
    (logits,) = drive(save_decoder(tmp_path, "gpt2", weights), feed(PROMPT), "logits=1")
    assert_close(logits, answers()["gpt2/logits"][-1])


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("llama", {"rope_scaling": {"rope_type": "longrope"}}, "rope_type 'longrope'"),
        ("llama", {"rope_scaling": LLAMA3 | {"factor": None}}, "factor"),
        ("llama", {"rope_scaling": "linear"}, "rope_scaling"),
        ("llama", {"rope_theta": -1}, "rope_theta"),
        ("llama", {"rope_parameters": {"full_attention": {}}}, "rope_parameters"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"hidden_act": "xielu"}, "xielu"),
        ("llama", {"num_key_value_heads": 3}, "3 key heads"),
        ("llama", {"head_dim": 7}, "even"),
        ("llama", {"architectures": ["LlamaForTokenClassification"]}, "TokenClassification"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("llama", {"model_type": "bert"}, "does not generate"),
        ("llama_tied", {"tie_word_embeddings": False}, "lm_head.weight"),
        ("qwen3", {"layer_types": ["full_attention", "linear_attention"]}, "layer_types"),
        ("gpt2", {"add_cross_attention": True}, "add_cross_attention"),
    ],
)
def test_refused_configs(tmp_path, name, settings, cause):
    assert cause in failure(save_decoder(tmp_path, name, **settings))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["context=97"], "97 tokens, and the model allows from 1 to 96"),
        (["context=69", feed(PROMPT)], "70 tokens, and the context holds 69"),
        (["feed="], "no tokens"),
        (["feed=1,40"], "40 is outside"),
        (["sample=-1,0,0,0,0"], "negative"),
        (["step"], "no choice"),
        ([START, "take", "take"], "no choice"),
        ([START, "step", "step"], "too many"),
    ],
)
def test_refused_calls(tmp_path, words, cause):
    assert cause in failure(save_decoder(tmp_path, "llama"), *words)
