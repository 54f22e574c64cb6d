"""The commands for generators, on an ONNX decoder."""

from tests.cli.harness import report
from tests.models.onnx_decoders_test import Export
from tests.text.folders import VOCABULARY, save_json, save_tokenizer


def test_generate_and_bench(tmp_path):
    export = Export(bits=4)
    path = export.save(save_tokenizer(tmp_path, special_tokens=False), "onnx/model_q4.onnx")
    save_json(tmp_path, "generation_config.json", {"max_new_tokens": 9})
    for model in [tmp_path, path]:
        got = report("generate", model, "w1 boat")
        assert got["prompt_ids"] == [VOCABULARY.index("w1"), VOCABULARY.index("boat")]
        logits = export.logits(path, got["prompt_ids"] + got["ids"][:-1])
        assert got["ids"] == logits[1:].argmax(1).tolist() and len(got["ids"]) == 9
        assert report("bench", model, "--runs", 1)["token_ms"] > 0
    assert report("info", path)["inputs"][0]["name"] == "input_ids"
    assert report("info", path, "--context", 9)["inputs"][0]["name"] == "tokens"
