"""Folders: their options, and the files from before tokenizer.json."""

import json
import os

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, normalizers, pre_tokenizers, processors

from tests.tokenizer import kinds
from tests.tokenizer.harness import INVALID, IO_ERROR, UNSUPPORTED, assert_same, refusal
from tests.tokenizer.strings import SPECIAL_TOKENS, seeded_strings

TEXTS = seeded_strings(200, (*SPECIAL_TOKENS, "Newer", "new", "<extra>", "<pad>"))


def write(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def older(folder, kind, model_type, **files):
    """Saves only the vocabulary, and gives the tokenizer that it came from."""
    oracle = Tokenizer.from_str(kinds.text_of(kind))
    oracle.model.save(str(folder))
    write(folder, config={"model_type": model_type}, **files)
    return oracle


def check(pipit, folder, oracle):
    facts = pipit.load(folder)
    assert facts["id_count"] == oracle.get_vocab_size()
    pipit.check_decoding(oracle, pipit.check_ids(oracle, TEXTS))
    pairs = [(text, "a pair") for text in TEXTS[:10]]
    expected = [[result.ids, result.type_ids, False] for result in oracle.encode_batch(pairs)]
    assert_same(pairs, pipit.encode(pairs, details=True), expected)
    return facts


@pytest.mark.parametrize(
    "kind, model_type, pad_id",
    [("bert", "bert", 0), ("bert", "distilbert", 0), ("roberta", "roberta", 1)],
)
def test_a_family_has_its_defaults(pipit, tmp_path, kind, model_type, pad_id):
    assert check(pipit, tmp_path, older(tmp_path, kind, model_type))["pad_id"] == pad_id


def test_mpnet_gets_the_special_tokens_that_its_vocabulary_lacks(pipit, tmp_path):
    options = {
        "mask_token": "<mask>",
        "additional_special_tokens": ["[CLS]", "[SEP]", "[MASK]", "[PAD]"],
    }
    oracle = older(tmp_path, "bert", "mpnet", tokenizer_config=options)
    oracle.add_special_tokens(["<s>", "</s>", "<pad>", kinds.MASK])
    sep, cls = ((token, oracle.token_to_id(token)) for token in ["</s>", "<s>"])
    oracle.post_processor = processors.RobertaProcessing(sep, cls)
    check(pipit, tmp_path, oracle)


def test_gpt2_goes_by_its_class(pipit, tmp_path):
    options = {"tokenizer_class": "GPT2TokenizerFast", "add_prefix_space": True}
    oracle = Tokenizer(older(tmp_path, "roberta", "gpt_neo", tokenizer_config=options).model)
    oracle.add_special_tokens(["<|endoftext|>"])
    oracle.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    oracle.decoder = decoders.ByteLevel()
    assert check(pipit, tmp_path, oracle)["pad_id"] == -1


@pytest.mark.parametrize("newer", [False, True])
def test_options_and_added_tokens(pipit, tmp_path, newer):
    oracle = older(tmp_path, "bert", "bert")
    size = oracle.get_vocab_size()
    options = {"do_lower_case": False, "strip_accents": True, "tokenize_chinese_chars": False}
    oracle.normalizer = normalizers.BertNormalizer(True, False, True, False)
    oracle.add_tokens([AddedToken("Newer", single_word=newer), "zżz"])
    oracle.add_special_tokens(["<extra>"])
    if newer:
        options["added_tokens_decoder"] = {
            size + 2: {"content": "<extra>", "special": True},
            size: {"content": "Newer", "single_word": True},
            size + 1: {"content": "zżz"},
        }
    else:
        write(tmp_path, added_tokens={"<extra>": size + 2, "zżz": size + 1, "Newer": size})
        write(tmp_path, special_tokens_map={"additional_special_tokens": ["<extra>"]})
    check(pipit, write(tmp_path, tokenizer_config=options), oracle)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_files_as_windows_saves_them(pipit, tmp_path, kind):
    oracle = older(tmp_path, kind, kind, tokenizer_config={})
    for file in tmp_path.iterdir():
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().rstrip(b"\n").replace(b"\n", b"\r\n"))
    check(pipit, tmp_path, oracle)


def test_spaces_after_a_token_do_not_count(pipit, tmp_path):
    oracle, file = older(tmp_path, "bert", "bert"), tmp_path / "vocab.txt"
    file.write_bytes(file.read_bytes().replace(b"\n", b"  \n"))
    check(pipit, tmp_path, oracle)


@pytest.mark.parametrize(
    "files, pad_id, max_length",
    [
        ({}, -1, 0),
        ({"tokenizer_config": {"pad_token": "[MASK]", "model_max_length": 512}}, 4, 512),
        ({"tokenizer_config": {"pad_token": None, "model_max_length": int(1e30)}}, -1, 0),
        ({"tokenizer_config": {"max_len": 9}, "config": {"pad_token_id": 1}}, 1, 9),
        ({"special_tokens_map": {"pad_token": {"content": "[SEP]"}}}, 3, 0),
        ({"config": {"pad_token_id": -1}}, -1, 0),
    ],
)
def test_the_pad_id_and_the_length(pipit, tmp_path, files, pad_id, max_length):
    facts = pipit.load(write(tmp_path, tokenizer=kinds.description_of("bert"), **files))
    assert (facts["pad_id"], facts["max_length"]) == (pad_id, max_length)


def test_options_that_change_every_call(pipit, tmp_path):
    options = {"truncation_side": "left", "split_special_tokens": True}
    pipit.load(write(tmp_path, tokenizer=kinds.description_of("bert"), tokenizer_config=options))
    oracle = Tokenizer.from_str(kinds.text_of("bert"))
    oracle.encode_special_tokens = True
    oracle.enable_truncation(6, direction="left")
    assert pipit.encode(["a b c d [SEP]"], max_length=6) == [oracle.encode("a b c d [SEP]").ids]


@pytest.mark.parametrize(
    "name, content, status, message",
    [
        ("vocab.json", None, IO_ERROR, "has no tokenizer.json, vocab.txt or vocab.json"),
        ("merges.txt", None, IO_ERROR, "merges.txt: cannot open it: No such file"),
        (
            "merges.txt",
            b"a b\na b c\n",
            INVALID,
            "merges.txt: line 2: the merge 'a b c' is not two",
        ),
        ("merges.txt", b"a \xff", INVALID, "merges.txt: invalid UTF-8 at byte 2"),
        ("vocab.json", b'{"a": -1}', INVALID, "vocab.json: expected a token's id at byte 6"),
        ("config.json", None, INVALID, "no config.json that gives the model_type"),
        ("config.json", b'{"model_type": "t5"}', UNSUPPORTED, "'t5' needs a tokenizer.json"),
        ("tokenizer.json", b"", INVALID, "tokenizer.json: the file is empty"),
        ("tokenizer_config.json", b"{\n,", INVALID, "tokenizer_config.json: line 2: "),
        ("tokenizer_config.json", b'{"add_bos_token": true}', UNSUPPORTED, "'add_bos_token'"),
        ("tokenizer_config.json", b'{"never_split": ["a"]}', UNSUPPORTED, "'never_split'"),
        ("tokenizer_config.json", b'{"cls_token": 5}', INVALID, "'cls_token' has a token that"),
        ("tokenizer_config.json", b'{"model_max_length": "x"}', INVALID, "'model_max_length' must"),
        ("added_tokens.json", b'{"x": "y"}', INVALID, "added_tokens.json: 'x' must be a whole"),
    ],
)
def test_a_bad_file_is_named(pipit, tmp_path, name, content, status, message):
    older(tmp_path, "roberta", "roberta")
    if content is None:
        (tmp_path / name).unlink()
    else:
        (tmp_path / name).write_bytes(content)
    error = refusal(pipit.load, tmp_path)
    assert error.status == status and message in str(error) and str(tmp_path) in str(error)


def test_what_is_not_a_plain_file(pipit, tmp_path):
    assert "cannot open the folder" in str(refusal(pipit.load, tmp_path / "missing"))
    file = tmp_path / "tokenizer.json"
    os.mkfifo(file)
    assert "not a regular file" in str(refusal(pipit.load, tmp_path))
    file.unlink()
    file.symlink_to("missing")
    assert "tokenizer.json: cannot open it" in str(refusal(pipit.load, tmp_path))
    with open(tmp_path / "missing", "wb") as sparse:
        sparse.truncate((256 << 20) + 1)
    assert "larger than 256 MiB" in str(refusal(pipit.load, tmp_path))
