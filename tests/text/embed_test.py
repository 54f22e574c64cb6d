"""pipit embed, and what it makes of the files of sentence-transformers."""

import json
import re

import numpy as np
import pytest

from tests.cli.harness import outputs, pipit, refusal, report, save_array
from tests.text.folders import (
    POSITIONS,
    assert_close,
    ids_of,
    means,
    save_dense,
    save_embedder,
    save_json,
    save_modules,
    save_onnx,
    save_safetensors,
    save_tokenizer,
    sentences,
    token_vectors,
    unit,
)

TEXTS = sentences(60)
MODEL_CONFIG = "config_sentence_transformers.json"
POOLINGS = {
    "cls_token": lambda x: x[0],
    "max_tokens": lambda x: x.max(0),
    "mean_tokens": lambda x: x.mean(0),
    "mean_sqrt_len_tokens": lambda x: x.sum(0) / np.sqrt(len(x)),
    "weightedmean_tokens": lambda x: np.average(x, 0, np.arange(1, len(x) + 1)),
    "lasttoken": lambda x: x[-1],
}


@pytest.fixture
def model(tmp_path):
    return save_embedder(tmp_path / "model")


def embed(model, *arguments):
    return np.array(report("embed", model, *arguments)["embeddings"])


def test_vectors_keep_their_order_in_every_form(model, tmp_path):
    expected = unit(means(TEXTS))
    assert_close(embed(model, *TEXTS), expected)
    assert_close(np.loadtxt(pipit("embed", model, *TEXTS).stdout.splitlines()), expected)
    assert pipit("embed", model, *TEXTS, "--output", tmp_path / "out.npy").stdout == ""
    assert np.load(tmp_path / "out.npy").dtype == np.float32
    assert_close(np.load(tmp_path / "out.npy"), expected)
    assert_close(embed(model / "onnx/model.onnx", *TEXTS, "--batch=3", "--threads=3"), expected)


def test_safetensors_in_batches_equal_each_text_alone(tmp_path):
    model, texts = save_modules(save_safetensors(tmp_path / "model", "bert")), sentences(6, 25)
    expected = []
    for text in texts:
        ids = np.array([ids_of(text, 20)])
        arrays = [ids, 0 * ids + 1, 0 * ids]
        inputs = [save_array(tmp_path, array, f"{i}.npy") for i, array in enumerate(arrays)]
        expected.append(outputs(model, *inputs)[0][0].mean(0))
    assert_close(embed(model, *texts), expected)


@pytest.mark.parametrize(
    "form",
    [{"mask": False}, {"declared": "int32[B, L]"}, {"declared": "int64[4, 32]"}],
    ids=["no_mask", "int32", "fixed_shape"],
)
def test_other_exports(tmp_path, form):
    assert_close(embed(save_onnx(tmp_path, **form), *TEXTS), means(TEXTS))


@pytest.mark.parametrize("chosen", [*([mode] for mode in POOLINGS), list(POOLINGS)], ids="+".join)
def test_pooling_flags(model, chosen):
    save_modules(model, {f"pooling_mode_{mode}": mode in chosen for mode in reversed(POOLINGS)})
    expected = [np.hstack([POOLINGS[mode](token_vectors(t)) for mode in chosen]) for t in TEXTS]
    assert_close(embed(model, *TEXTS), expected)


def test_pooling_by_name_in_the_newer_layout(model):
    package = "sentence_transformers.sentence_transformer.modules.pooling"
    save_modules(model, {"pooling_mode": ["lasttoken", "cls"]}, package=package)
    assert_close(embed(model, *TEXTS), [token_vectors(text)[[-1, 0]].ravel() for text in TEXTS])


def test_dense_normalize_and_truncation_apply_in_order(model):
    random = np.random.default_rng(1)
    w, b, v = (random.standard_normal(shape, np.float32) for shape in [(5, 6), 5, (4, 5)])
    save_modules(model, None, "Dense", "Normalize", "Dropout", "Dense")
    save_dense(model / "2_Dense", {"linear.weight": w, "linear.bias": b})
    identity = "torch.nn.modules.linear.Identity"
    v = v.astype(np.float16)
    save_dense(model / "5_Dense", {"linear.weight": v}, bias=False, activation_function=identity)
    save_json(model, MODEL_CONFIG, {"truncate_dim": 3})
    assert_close(embed(model, *TEXTS), (unit(np.tanh(means(TEXTS) @ w.T + b)) @ v.T)[:, :3])
    save_dense(model / "2_Dense", {"linear.weight": w, "linear.bias": b}, in_features=7)
    assert "linear.weight is 5x6" in refusal("embed", model, "boat")


def test_a_folder_without_the_files_says_what_is_done(tmp_path):
    for config, output, words, row in [
        ({}, "tokens", "mean over a text's tokens", token_vectors("boat").mean(0)),
        ({"architectures": ["AForCausalLM"]}, "tokens", "last token", token_vectors("boat")[-1]),
        ({}, "pooled", "its output 'sentence_embedding'", token_vectors("boat")[0]),
    ]:
        done = pipit("embed", save_onnx(tmp_path, output, config), "boat", "--json")
        assert words in done.stderr
        assert_close(json.loads(done.stdout)["embeddings"], [row])


@pytest.mark.parametrize(
    ("file", "settings", "length"),
    [
        ("sentence_bert_config.json", {"max_seq_length": 11}, 11),
        ("sentence_bert_config.json", {"max_seq_length": 512}, POSITIONS),
        ("tokenizer_config.json", {"model_max_length": 13}, 13),
        ("tokenizer_config.json", {"model_max_length": 10**30}, POSITIONS),
        ("config.json", {"model_type": "roberta", "max_position_embeddings": 20}, 18),
    ],
)
def test_long_texts_are_cut_and_counted(model, file, settings, length):
    texts = sentences(20, 60)
    cut = sum(len(ids_of(text)) > length for text in texts)
    done = pipit("embed", save_json(model, file, settings), *texts, "--json")
    assert f"{cut} of 20 texts were cut to the model's {length} tokens" in done.stderr
    assert json.loads(done.stdout)["truncated"] == cut
    assert_close(json.loads(done.stdout)["embeddings"], unit(means(texts, max_length=length)))


def test_lower_case(model):
    assert_close(embed(model, "Ferry É İ"), unit(means(["Ferry É ?"])))
    save_json(model, "sentence_bert_config.json", {"do_lower_case": True})
    assert_close(embed(model, "Ferry É [SEP] İ"), unit(means(["ferry é [SEP] " + "İ".lower()])))


def test_a_text_of_no_tokens_gives_zeros(model):
    vectors = embed(save_tokenizer(model, special_tokens=False), "", "boat w1 w2")
    assert not vectors[0].any()
    assert_close(np.linalg.norm(vectors[1]), 1)


def test_prompts(model):
    prompts = {"query": "query : ", "passage": "passage : ", "other": "w1 w2 w3 "}
    save_json(model, MODEL_CONFIG, {"prompts": prompts})
    assert '"query : " is for queries' in pipit("embed", model, "boat").stderr
    assert_close(embed(model, "boat"), unit(means(["boat"])))
    save_json(model, MODEL_CONFIG, {"prompts": prompts, "default_prompt_name": "other"})
    assert '"w1 w2 w3 "' in pipit("embed", model, "boat").stderr
    assert_close(embed(model, "boat"), unit(means(["w1 w2 w3 boat"])))
    assert_close(embed(model, "boat", "--prompt=w9 "), unit(means(["w9 boat"])))
    assert_close(embed(model, "boat", "--prompt="), unit(means(["boat"])))

    (match,) = report("embed", model, "boat", "--query=ferry")["matches"]
    assert_close(match["score"], np.dot(*unit(means(["query : ferry", "passage : boat"]))))
    assert match["text"] == "boat"

    save_modules(model, {"pooling_mode": ["mean", "weightedmean"], "include_prompt": False})
    tokens = token_vectors("w1 w2 w3 boat w4")[4:]
    assert_close(embed(model, "boat w4"), [[*tokens.mean(0), *np.average(tokens, 0, [5, 6, 7])]])


@pytest.mark.parametrize(
    ("measure", "score"),
    [
        (None, lambda rows, query: unit(rows) @ unit(query)),
        ("dot", lambda rows, query: rows @ query),
        ("euclidean", lambda rows, query: -np.linalg.norm(rows - query, axis=1)),
        ("manhattan", lambda rows, query: -np.abs(rows - query).sum(1)),
    ],
)
def test_query(model, measure, score):
    save_json(save_modules(model), MODEL_CONFIG, {"similarity_fn_name": measure})
    texts = sorted(set(TEXTS))
    scores = score(means(texts), means(["ferry boat"])[0])
    best = np.argsort(-scores)[:7]
    found = report("embed", model, *texts, "--query", "ferry boat", "--top=7")
    assert "embeddings" not in found
    assert [(m["index"], m["text"]) for m in found["matches"]] == [(i, texts[i]) for i in best]
    assert_close([m["score"] for m in found["matches"]], scores[best])


def test_blank_lines_keep_their_index_but_never_match(model, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("\nboat\n \t\nferry\n\n")
    found = report("embed", model, "--lines", notes, "--query", "ferry")
    assert [(m["index"], m["text"]) for m in found["matches"]] == [(3, "ferry"), (1, "boat")]


def test_matches_are_five_in_order_and_stay_text(model):
    lines = pipit("embed", model, "w1", *["boat \x1b"] * 12, "--query=boat \x1b").stdout
    assert [line.split() for line in lines.splitlines()] == [
        ["1.0000", str(index), "boat", "\\x1b"] for index in range(1, 6)
    ]


def modules(*types):
    return [{"path": "1_Pooling" if i else "", "type": kind} for i, kind in enumerate(types)]


TRANSFORMER, POOLING = (f"sentence_transformers.models.{k}" for k in ["Transformer", "Pooling"])


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("modules.json", modules(TRANSFORMER, "sentence_transformers.models.CNN"), "models.CNN"),
        ("modules.json", modules("custom_st.Transformer", POOLING), "custom_st.Transformer"),
        ("modules.json", modules(TRANSFORMER), "no Pooling"),
        ("modules.json", modules(TRANSFORMER, POOLING, POOLING), "module 2 is a Pooling"),
        ("modules.json", [*modules(TRANSFORMER), {"path": "..", "type": POOLING}], "leaves"),
        ("modules.json", [*modules(TRANSFORMER), {"path": "x", "type": POOLING}], "missing"),
        ("modules.json", [3], "no type"),
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "'median'"),
        ("1_Pooling/config.json", {"pooling_mode": ["cls"] * 9}, "twice"),
        ("1_Pooling/config.json", {"pooling_mode_cls_token": "yes"}, "pooling_mode_cls_token"),
        ("2_Normalize/config.json", {"module_input_name": "token_embeddings"}, "module_input_name"),
        ("sentence_bert_config.json", {"max_seq_length": -1}, "max_seq_length"),
        (MODEL_CONFIG, {"default_prompt_name": "absent"}, "'absent'"),
        (MODEL_CONFIG, {"similarity_fn_name": "maxsim"}, "'maxsim'"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(model, file, content, words):
    message = refusal("embed", save_json(model, file, content), "boat")
    assert words in message and ".json" in message


def test_unknown_keys_and_idle_options_are_named(model):
    save_json(model, "sentence_bert_config.json", {"query_length": 4, "processing_kwargs": {}})
    notices = pipit("embed", model, "boat", "--top=2", "--device=cpu", "--precision=fp16").stderr
    assert re.findall("does not follow the key '(.*?)'", notices) == ["query_length"]
    assert re.findall(r"(--[a-z-]+) has no effect", notices) == ["--top", "--precision"]


def test_models_that_give_no_embeddings(tmp_path):
    assert "last_hidden_state" in refusal("embed", save_onnx(tmp_path, "token_classes"), "boat")
    assert "'style'" in refusal("embed", save_onnx(tmp_path, more_inputs=", float[1] style"), "a")
    assert "takes pictures" in refusal("embed", "builtin", "boat")


def test_output_never_replaces_what_is_read(model, tmp_path):
    lines = tmp_path / "lines.txt"
    lines.write_text("boat\n")
    (tmp_path / "link.npy").symlink_to(lines)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    before = [path.read_bytes() for path in files]
    for path in files:
        for name in [model, model / "onnx/model.onnx"]:
            assert "would overwrite" in refusal("embed", name, "--lines", lines, "--output", path)
    with lines.open() as file:
        assert "would overwrite" in refusal(
            "embed", model, "--lines=-", "--output", lines, stdin=file
        )
    assert [path.read_bytes() for path in files] == before
    for _ in range(2):  # a text is no file, even where it names one
        pipit("embed", model, ".", "out.npy", "--output", "out.npy", cwd=model)
