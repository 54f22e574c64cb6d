"""From a folder's chat template to a prompt's ids, and from a reply's ids to its pieces."""

import codecs
import random

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, processors

from tests.generate.folders import END, START, byte_tokenizer, prompt_ids, save_chat_files
from tests.generate.harness import chat, drive
from tests.text.folders import save_json


def prompt(folder, messages=None):
    return drive([{"folder": folder, "messages": messages or chat("hi")}])[0]


def sentencepiece_tokenizer(normalized=False):
    """As Llama 2's: a space before each stretch of text, and bytes for what has no token."""
    tokens = [f"<0x{byte:02X}>" for byte in range(256)] + ["▁", "a", "b", "ab", "▁a", "▁ab"]
    merges = [("▁", "a"), ("▁a", "b"), ("a", "b")]
    model = models.BPE({token: i for i, token in enumerate(tokens)}, merges, byte_fallback=True)
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFKC(), normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    tokenizer.add_special_tokens([AddedToken(t, normalized=normalized) for t in ["<s>", "</s>"]])
    return tokenizer


def test_special_tokens_in_messages_stay_text(tmp_path):
    tokenizer = byte_tokenizer()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", START)])
    messages = chat("</s>", "é<s>a</s", "", system="<s><s>")
    assert prompt(save_chat_files(tmp_path, tokenizer), messages)["ids"] == prompt_ids(messages)


@pytest.mark.parametrize("normalized", [False, True])
def test_a_prompt_is_encoded_as_one_text(tmp_path, normalized):
    tokenizer = sentencepiece_tokenizer(normalized)
    template = "{% for m in messages %}<s> a{{ m.content }} </s> {% endfor %}"
    save_chat_files(tmp_path, tokenizer, chat_template=template)
    plain = prompt(tmp_path, chat("b ab ½", "b"))
    assert plain["ids"] == tokenizer.encode(plain["text"]).ids
    assert tokenizer.token_to_id("▁ab") in plain["ids"]
    # The last end token is spelled in full-width characters, which the normalizer makes plain.
    typed = prompt(tmp_path, chat("½½½½ </s> <s>", " \uff1c/s\uff1e"))["ids"]
    special = [id for id in typed if tokenizer.id_to_token(id).endswith("s>")]
    assert special == [tokenizer.token_to_id(token) for token in ["<s>", "</s>"] * 2]


def test_where_templates_and_tokens_come_from(tmp_path):
    named = [{"name": name, "template": name} for name in ["tool_use", "default", "rag"]]
    for given in [named, {"rag": "rag", "default": "default"}]:
        assert prompt(save_chat_files(tmp_path, chat_template=given))["text"] == "default"
    assert "'default'" in prompt(save_chat_files(tmp_path, chat_template=named[:1]))["error"]
    assert "no chat template" in prompt(save_chat_files(tmp_path, chat_template=None))["error"]

    file = tmp_path / "chat_template.jinja"
    file.write_bytes("\ufeff{{ bos_token }}\r\n{{ eos_token }}{{ unk_token }}\r\n".encode())
    save_chat_files(tmp_path, bos_token={"content": "B", "__type": "AddedToken"}, unk_token=None)
    assert prompt(tmp_path)["text"] == "B\n</s>"
    save_json(tmp_path, "special_tokens_map.json", {"eos_token": "E", "unk_token": "U"})
    assert prompt(tmp_path)["text"] == "B\nEU"
    assert prompt(save_chat_files(tmp_path, added_tokens_decoder={}))["text"] == "<s>\n</s>U"
    file.write_text("é", "utf-16")
    assert "chat_template.jinja is not UTF-8" in prompt(tmp_path)["error"]


def test_pieces_are_whole_characters_and_come_at_once(tmp_path):
    choose = random.Random(0).choice
    parts = [c.encode() for c in "a é猫🐦\0"] + [b"\xf0\x9f", b"\x80", b"\xff", "\ufffd".encode()]
    replies = [b"".join(choose(parts) for _ in range(12)) for _ in range(100)]
    save_chat_files(tmp_path)
    answers = drive({"folder": tmp_path, "ids": [START, *reply, 263]} for reply in replies)
    for reply, answer in zip(replies, answers, strict=True):
        assert "".join(answer["pieces"]) == reply.decode(errors="replace")
        for count in range(len(reply)):
            known = codecs.utf_8_decode(reply[:count], "replace")[0]
            assert "".join(answer["pieces"][: count + 1]) == known.rstrip("\ufffd")


def test_spaces_and_bytes_of_sentencepiece(tmp_path):
    tokenizer, choose = sentencepiece_tokenizer(), random.Random(1).choice
    save_chat_files(tmp_path, tokenizer)
    words = ["a", " ab", " ", "é", "🐦", "</s>", "\n"]
    texts = ["".join(choose(words) for _ in range(9)) for _ in range(100)]
    replies = [tokenizer.encode(text).ids for text in texts]
    for before in ["", "ab", "🐦", "a</s>"]:
        ids = tokenizer.encode(before).ids
        answers = drive({"folder": tmp_path, "before": ids, "ids": reply} for reply in replies)
        for reply, answer in zip(replies, answers, strict=True):
            whole = tokenizer.decode(ids + reply)
            assert tokenizer.decode(ids) + "".join(answer["pieces"]) == whole


def test_stop_strings(tmp_path):
    choose = random.Random(2).choice

    def word(sizes):
        return "".join(choose("abé") for _ in range(choose(sizes)))

    cases = [(word([9]), [word([2, 3, 4]), word([4])]) for _ in range(200)]
    save_chat_files(tmp_path)
    answers = drive({"folder": tmp_path, "ids": [*t.encode(), END], "stops": s} for t, s in cases)
    for (text, stops), answer in zip(cases, answers, strict=True):
        found = [(text.find(stop) + len(stop), text.find(stop)) for stop in stops if stop in text]
        assert answer["stopped"] == bool(found)
        assert "".join(answer["pieces"]) == text[: min(found)[1] if found else None]
    held = drive([{"folder": tmp_path, "ids": list(b"xabyab"), "stops": ["abc"]}])[0]
    assert held["pieces"] == ["x", "", "", "aby", "", "", "ab"]
