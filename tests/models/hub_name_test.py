"""MODEL as a hub name: the cache, and downloads through a stand-in for the hf program."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.cli.harness import identity, pipit, refusal, report
from tests.generate.folders import SCRIPT, TEMPLATE, save_chat_files, save_scripted
from tests.models.seeded import save_folder
from tests.text.folders import save_tokenizer

NAME = "owner/tiny.v1"
REPOSITORY = "models--owner--tiny.v1"
COMMIT = "0123456789abcdef0123456789abcdef01234567"
CACHE_VARIABLES = ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME", "HOME"]

# `hf download NAME FILE...` from the folder "remote". Older versions of hf cache no listing.
STAND_IN = f"""#!{sys.executable} -IS
import json, os, sys
root = os.path.dirname(os.path.dirname(sys.argv[0]))
with open(root + "/calls", "a") as calls:
    print(*sys.argv[1:], file=calls)
remote, cache = root + "/remote/", os.environ["HF_HUB_CACHE"] + "/{REPOSITORY}/"
if sys.argv[1:3] != ["download", "{NAME}"] or not os.path.isdir(remote):
    sys.exit("Error: Repository not found")
paths = [os.path.join(top, name) for top, _, names in os.walk(remote) for name in names]
files = {{path.removeprefix(remote): i for i, path in enumerate(paths)}}
assert len(sys.argv) > 4 or sys.argv[3] in files
def place(path):
    os.makedirs(os.path.dirname(cache + path), exist_ok=True)
    return cache + path
open(place("refs/main"), "w").write("{COMMIT}")
if not os.environ.get("OLD_HF"):
    open(place("trees/{COMMIT}.json"), "w").write(json.dumps({{"files": files}}))
for name in set(files) & set(sys.argv[3:]):
    if not os.path.lexists(place("snapshots/{COMMIT}/" + name)):
        os.link(remote + name, place("blobs/" + str(files[name])))
        os.symlink(cache + "blobs/" + str(files[name]), cache + "snapshots/{COMMIT}/" + name)
print(cache + "snapshots/{COMMIT}")
"""


class Hub:
    def __init__(self, root):
        self.root, self.remote = root, root / "remote"
        self.snapshot = root / "cache" / REPOSITORY / "snapshots" / COMMIT
        self.program = root / "bin/hf"
        self.program.parent.mkdir()
        self.program.write_text(STAND_IN)
        self.program.chmod(0o755)

    def publish(self, *names, content="{}"):
        for name in names:
            (self.remote / name).parent.mkdir(parents=True, exist_ok=True)
            (self.remote / name).write_text(content)

    def calls(self):
        log = self.root / "calls"
        return log.read_text().splitlines() if log.exists() else []

    def cached(self):
        files = self.snapshot.rglob("*")
        return {str(path.relative_to(self.snapshot)) for path in files if path.is_file()}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for variable in (*CACHE_VARIABLES, "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.chdir(tmp_path)
    return Hub(tmp_path)


def put_in_cache(cache, repository=REPOSITORY):
    (cache / repository / "refs").mkdir(parents=True)
    (cache / repository / "refs/main").write_text(COMMIT)
    return save_folder(cache / repository / "snapshots" / COMMIT, "bert")


@pytest.mark.parametrize(
    ("first", "below"),
    list(enumerate(["", "", "hub", "huggingface/hub", ".cache/huggingface/hub"])),
)
def test_the_first_variable_that_is_set_names_the_cache(hub, monkeypatch, first, below):
    monkeypatch.delenv("HF_HUB_CACHE")
    for variable in CACHE_VARIABLES[first:]:
        monkeypatch.setenv(variable, str(hub.root / variable))
    put_in_cache(hub.root / CACHE_VARIABLES[first] / below)
    assert report("info", NAME)["inputs"][0]["name"] == "input_ids"
    assert not hub.calls()


def test_a_tilde_and_a_name_without_an_owner(hub):
    put_in_cache(hub.root / "store", "models--tiny")
    pipit("info", "tiny", env={"HOME": str(hub.root), "HF_HUB_CACHE": "~/store"})


def test_a_path_wins(hub):
    put_in_cache(hub.root / "cache")
    identity(hub.root / NAME, "float[1]")
    assert report("info", NAME)["inputs"][0]["name"] == "x"


@pytest.mark.parametrize(
    "typed",
    ["resnet", "a.onnx", "gone/a.onnx", "bin/resnet", "./a/b", "a/b/", "a/b/c", "-a/b", "a/b;id"],
)
def test_a_mistyped_path_starts_no_download(hub, typed):
    message = refusal("info", "--", typed)
    assert typed in message and "No such file" in message and not hub.calls()


@pytest.mark.parametrize("old_hf", ["", "1"])
@pytest.mark.parametrize("shards", [0, 2])
def test_only_the_needed_files_are_fetched_and_only_once(hub, monkeypatch, shards, old_hf):
    monkeypatch.setenv("OLD_HF", old_hf)
    save_folder(hub.remote, "bert", shards=shards)
    hub.publish("tokenizer.json", "tokenizer_config.json", "1_Pooling/config.json")
    modules = [{"path": path, "type": "Module"} for path in ("", "1_Pooling", "../up", "--token")]
    hub.publish("modules.json", content=json.dumps(modules))
    needed = {str(path.relative_to(hub.remote)) for path in hub.remote.rglob("*.*")}
    hub.publish("pytorch_model.bin", "tf_model.h5", "onnx/model.onnx", "own.py", "README.md")

    done = pipit("info", NAME, "--json")
    assert json.loads(done.stdout)["inputs"] and f"hf download {NAME}" in done.stderr
    assert hub.cached() == needed
    calls = hub.calls()
    assert not any("../" in call or "--" in call for call in calls)
    assert "hf download" not in pipit("info", NAME).stderr and hub.calls() == calls


@pytest.mark.parametrize("file", ["model.onnx", "onnx/model.onnx", "detector.onnx"])
@pytest.mark.parametrize("model_type", [None, "bert", "deberta-v2"])
def test_a_repository_with_onnx_alone(hub, file, model_type):
    identity(hub.remote, "float[1]", file)
    needed = {file, f"{file}_data"} | ({"config.json"} if model_type else set())
    hub.publish(*needed - {file}, content=json.dumps({"model_type": model_type}))
    if "model" in file:
        hub.publish("onnx/model_q4.onnx")
    assert report("info", NAME)["inputs"][0]["name"] == "x"
    assert hub.cached() == needed


def test_the_user_chooses_among_several_onnx_files(hub):
    hub.publish("config.json", "onnx/decoder.onnx", "onnx/encoder.onnx")
    assert f"'hf download {NAME} onnx/" in refusal("info", NAME)
    assert hub.cached() == {"config.json"}


def test_a_repository_of_something_else(hub):
    hub.publish("README.md")
    assert "none of the files" in refusal("info", NAME)


def test_no_weights_are_fetched_for_a_type_that_is_refused(hub):
    save_folder(hub.remote, "bert", model_type="deberta-v2")
    assert "'deberta-v2'" in refusal("info", NAME)
    assert hub.cached() == {"config.json"}


def test_a_repository_with_a_pickle_alone(hub):
    (save_folder(hub.remote, "bert") / "model.safetensors").rename(hub.remote / "pytorch_model.bin")
    assert "save_pretrained" in refusal("info", NAME)
    assert hub.cached() == {"config.json"}


@pytest.mark.parametrize("old_hf", ["", "1"])
@pytest.mark.parametrize(
    "lost", ["config.json", "preprocessor_config.json", "model-00002-of-00002.safetensors"]
)
def test_a_partly_cached_model_is_completed(hub, monkeypatch, lost, old_hf):
    monkeypatch.setenv("OLD_HF", old_hf)
    save_folder(hub.remote, "vit", shards=2, num_channels=3)
    hub.publish("preprocessor_config.json")
    pipit("info", NAME)
    (hub.snapshot / lost).resolve().unlink()
    (hub.snapshot / lost).unlink()
    pipit("info", NAME)
    assert lost in hub.cached()


def publish_embedder(hub):
    save_tokenizer(save_folder(hub.remote, "bert"))
    kinds = {"": "Transformer", "1_Pooling": "Pooling"}
    modules = [{"path": p, "type": f"sentence_transformers.models.{k}"} for p, k in kinds.items()]
    hub.publish("modules.json", content=json.dumps(modules))
    hub.publish("1_Pooling/config.json", content='{"pooling_mode_cls_token": true}')
    return report("embed", hub.remote, "ferry boat")["embeddings"]


def test_tokenize_fetches_no_weights_and_embed_the_rest(hub):
    expected = publish_embedder(hub)
    assert report("tokenize", NAME, "ferry")["texts"][0]["tokens"] == ["[CLS]", "ferry", "[SEP]"]
    assert hub.cached() == {"config.json", "tokenizer.json"}
    assert report("embed", NAME, "ferry boat")["embeddings"] == expected


def test_an_embedder_that_transformers_cached_gets_its_pooling(hub, monkeypatch):
    monkeypatch.setenv("OLD_HF", "1")
    expected = publish_embedder(hub)
    save_tokenizer(put_in_cache(hub.root / "cache"))
    assert report("embed", NAME, "ferry boat")["embeddings"] == expected


@pytest.mark.parametrize("variable", ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
def test_offline(hub, variable):
    assert variable in refusal("info", NAME, env={variable: "True"})
    folder = put_in_cache(hub.root / "cache")
    pipit("info", NAME, env={variable: "1"})
    (folder / "model.safetensors").unlink()
    assert "model.safetensors" in refusal("info", NAME, env={variable: "1"})
    assert not hub.calls()


def test_a_file_that_is_only_likely_does_not_stop_a_run(hub):
    save_folder(put_in_cache(hub.root / "cache"), "vit", num_channels=3)
    done = pipit("info", NAME)
    assert len(hub.calls()) == 1 and "may be incomplete" in done.stderr


def test_a_download_that_fails(hub):
    done = pipit("info", NAME, status=1)
    assert "Repository not found" in done.stderr and "hf auth login" in done.stderr
    assert len(hub.calls()) == 1


def test_without_hf_the_printed_command_fetches_the_model(hub):
    save_folder(hub.remote, "bert")
    shutil.move(hub.program, hub.root / "bin/elsewhere")
    install, _, download = refusal("info", NAME).partition(" && hf ")
    assert "pip install -U huggingface_hub" in install
    subprocess.run([hub.root / "bin/elsewhere", *download.split()], check=True)
    pipit("info", NAME)


@pytest.mark.parametrize("old_hf", ["", "1"])
def test_a_generator_gets_its_template_and_its_defaults(hub, monkeypatch, old_hf):
    monkeypatch.setenv("OLD_HF", old_hf)
    save_chat_files(save_scripted(hub.remote), chat_template=None)
    hub.publish("chat_template.jinja", content=TEMPLATE)
    hub.publish("generation_config.json", content='{"max_new_tokens": 1}')
    needed = {path.name for path in hub.remote.iterdir()}
    hub.publish("README.md", "onnx/model.onnx", "modules.json", "preprocessor_config.json")
    got = report("generate", NAME, "x")
    assert got["text"] == SCRIPT[0] and len(got["prompt_ids"]) == 6
    assert hub.cached() == needed
    calls = hub.calls()
    pipit("generate", NAME, "x")
    pipit("info", NAME)
    assert hub.calls() == calls
