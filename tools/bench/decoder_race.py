"""Sets a decoder on the CPU beside llama.cpp: its speed, or with --text its perplexity.

MODEL is a folder of a llama with a byte-level tokenizer, such as SmolLM2's. The script needs the
packages gguf and ml_dtypes, and llama.cpp's programs. See docs/quantised.md.
"""

import argparse
import json
import re
import subprocess
import zlib
from pathlib import Path
from typing import Any

import gguf  # type: ignore[import-not-found]
import ml_dtypes
import numpy as np

# pipit's --weights, and llama.cpp's counterpart.
KINDS = {"stored": "F16", "int8": "Q8_0", "int4": "Q4_0"}
WINDOW = 512


def output_of(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout


def read_weights(path: Path) -> dict[str, Any]:
    types = {"BF16": ml_dtypes.bfloat16, "F16": np.float16, "F32": np.float32}
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int(data[:8].view(np.uint64)[0])
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    return {
        name: data[start:][slice(*t["data_offsets"])].view(types[t["dtype"]]).reshape(t["shape"])
        for name, t in header.items()
    }


def add_tokenizer(writer: Any, folder: Path, pre_tokenizer: str) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"] | {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_add_bos_token(False)


def write_gguf(folder: Path, path: Path, pre_tokenizer: str) -> None:
    config = json.loads((folder / "config.json").read_text())
    if config["model_type"] != "llama" or config.get("rope_scaling"):
        raise SystemExit("the model must be a llama without rope_scaling")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_tokenizer(writer, folder, pre_tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    pairs = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, weight in read_weights(folder / "model.safetensors").items():
        stored = weight.astype(np.float16 if weight.ndim == 2 else np.float32)
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours
            stored = stored.reshape(-1, 2, pairs, weight.shape[1]).swapaxes(1, 2)
        writer.add_tensor(names.get_name(name, (".weight",)), stored.reshape(weight.shape))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def peer_file(args: argparse.Namespace, kind: str) -> Path:
    path: Path = args.work / f"{kind}.gguf"
    if not path.exists() and kind == "F16":
        write_gguf(args.model, path, args.pre_tokenizer)
    elif not path.exists():
        output_of(args.llama_cpp / "llama-quantize", peer_file(args, "F16"), path, kind)
    return path


def compare_speed(args: argparse.Namespace, weights: str, threads: int) -> str:
    ours = json.loads(output_of(args.measure_decoder, args.model, weights, "cpu", threads))
    bench = [args.llama_cpp / "llama-bench", "-m", peer_file(args, KINDS[weights]), "-t", threads]
    tests = json.loads(output_of(*bench, "-fa", "0,1", "-r", 3, "-o", "json"))
    prompt = min(min(t["samples_ns"]) for t in tests if t["n_prompt"]) / 1e6
    token = min(min(t["samples_ns"]) / t["n_gen"] for t in tests if t["n_gen"]) / 1e6
    return (
        f"{threads} threads: a token {ours['token_ms']:.1f} ms against {token:.1f}; "
        f"a prompt {ours['prompt_ms']:.0f} ms against {prompt:.0f}"
    )


def compare_quality(args: argparse.Namespace, weights: str) -> str:
    text = ["-f", args.text, "--no-escape", "-m"]
    exact = peer_file(args, "F16")
    ids = json.loads(output_of(args.llama_cpp / "llama-tokenize", *text, exact, "--ids"))
    np.array(ids, np.int32).tofile(args.work / "ids")
    measure = [args.measure_decoder, args.model, weights, args.device, 0, args.work / "ids"]
    ours = json.loads(output_of(*measure))
    predictions = args.work / f"{zlib.crc32(args.text.read_bytes()):08x}.predictions"
    peer = [args.llama_cpp / "llama-perplexity", "-c", WINDOW, "-b", WINDOW]
    peer += ["--kl-divergence-base", predictions, *text]
    if not predictions.exists():
        output_of(*peer, exact)
    log = output_of(*peer, peer_file(args, KINDS[weights]), "--kl-divergence")
    perplexity, divergence = re.findall(r"Mean +(?:PPL\(Q\)|KLD) *: *(\S+)", log)
    return (
        f"{len(ids) // WINDOW} windows: perplexity {ours['perplexity']:.4f} against {perplexity}; "
        f"divergence {ours['divergence']:.6f} against {divergence}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure_decoder", type=Path, help="//tools/bench:measure_decoder")
    parser.add_argument("llama_cpp", type=Path, help="the folder of llama.cpp's programs")
    parser.add_argument("model", type=Path)
    parser.add_argument("work", type=Path, help="a folder that keeps this model's GGUF files")
    parser.add_argument("--text", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="for --text")
    parser.add_argument("--weights", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--pre-tokenizer", default="smollm", help="llama.cpp's name for it")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    for weights in args.weights:
        for threads in [0] if args.text else args.threads:
            line = (
                compare_quality(args, weights)
                if args.text
                else compare_speed(args, weights, threads)
            )
            print(f"{weights} and {KINDS[weights]}, {line}", flush=True)


if __name__ == "__main__":
    main()
