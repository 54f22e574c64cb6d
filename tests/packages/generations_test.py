"""The cards that //:dist holds code for, and those that each build asks nvcc for."""

import json
import os
import re
import shutil
import struct

import pytest

from tests.packages.harness import BUILT, ROOT, run

ALL = ["sm_75", "sm_80", "sm_90a", "sm_100", "sm_120", "compute_90"]
EVERYDAY = ["sm_90a", "compute_80"]  # without a card
CHOSEN = {"": ALL, "--config=cpu": [], "--config=quick": ["sm_90a"]}

NVCC = run("bash", "-c", "source tools/build/setup.sh; find_nvcc || true", cwd=ROOT).strip()
needs_cuda = pytest.mark.skipif(not NVCC, reason="there is no CUDA Toolkit")


def known_to_nvcc(codes):
    cards = run(NVCC, "--list-gpu-code").split() if NVCC else []
    return [code for code in codes if "sm_" + re.search(r"\d+", code)[0] in cards]


@pytest.fixture(scope="module")
def expected():
    return known_to_nvcc(CHOSEN[os.environ.get("PIPIT_BAZEL_OPTIONS", "")])


def fat_binaries(file):
    """The generations in each fat binary. nvcc embeds one for each .cu file."""
    data = file.read_bytes()
    for header in re.finditer(re.escape(struct.pack("<IHH", 0xBA55ED50, 1, 16)), data):
        (size,) = struct.unpack_from("<Q", data, header.end())
        at, codes = header.start() + 16, []
        while at < header.start() + 16 + size:
            kind, header_size, code_size, card, flags = struct.unpack_from(
                "<H2xIQ12xI8xQ", data, at
            )
            suffix = "a" if flags & 1 << 20 else ""
            codes.append(f"{'compute' if kind == 1 else 'sm'}_{card}{suffix}")
            at += header_size + code_size
        yield frozenset(codes)


@pytest.mark.parametrize(
    "name",
    [
        "bin/pipit",
        "lib/libpipit.so",
        "lib/libpipit.a",
        "lib/libpipit_image.so",
        "lib/libpipit_image.a",
    ],
)
def test_every_kernel_is_there_for_every_generation(name, expected):
    found = set(fat_binaries(BUILT / "dist" / name))
    assert found == ({frozenset(expected)} if expected else set())


def test_the_program_lists_them(expected):
    report = json.loads(run(BUILT / "dist/bin/pipit", "devices", "--json"))
    assert report["compiled_for"] == expected


def test_the_library_is_small():
    assert (BUILT / "dist/lib/libpipit.so").stat().st_size <= 25_000_000


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Another workspace, which depends on this checkout."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "WORKSPACE").write_text(f"""
local_repository(name = "pipit", path = "{ROOT}")
load("@pipit//tools/build:repositories.bzl", "pipit_repositories")
pipit_repositories(offline = True)
""")
    (folder / ".bazelrc").write_text("common --noenable_bzlmod\n")
    yield folder
    run(ROOT / "tools/bazel", "clean", "--expunge", cwd=folder)


@pytest.fixture
def compiled(project, tmp_path):
    """What nvcc would compile, on a machine with these cards. Nothing is built."""

    def fake(name, body):
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)

    def ask(target, *options, cards="", toolkit_lacks="none"):
        fake(
            "nvidia-smi",
            f"printf '%s\\n' {cards}" if cards else "echo No devices were found; exit 6",
        )
        fake("nvcc", f"{shutil.which(NVCC)} \"$@\" | grep -vE '^({toolkit_lacks})$'")
        machine = [f"--repo_env=PATH={tmp_path}:{os.environ['PATH']}", "--repo_env=CUDA_HOME="]
        # Or the answer would include the targets that an earlier question configured.
        fresh = "--nokeep_state_after_build"
        query = f"mnemonic(Nvcc, deps(@pipit//:{target}))"
        text = run(ROOT / "tools/bazel", "aquery", *machine, fresh, *options, query, cwd=project)
        codes = ",".join(re.findall(r"-gencode=arch=\w+,code=\[?([\w,]+)", text))
        return set(codes.split(",")) - {""}

    return ask


@needs_cuda
@pytest.mark.parametrize(
    "target, options, cards, codes",
    [
        ("dist", [], "11.0", ALL),
        ("dist", ["--define=cuda_archs=turing"], "", ["compute_75"]),
        ("dist", ["--define=cuda=off"], "", []),
        ("everyday_dist", [], "", EVERYDAY),
        ("libpipit", ["--define=cuda_archs=all"], "", ALL),
        ("libpipit", [], "6.1 7.0 N/A", EVERYDAY),
        ("libpipit", [], "6.1 8.9 9.0", ["sm_80", "sm_90a", "compute_80"]),
        ("libpipit", [], "7.5 12.1 12.0", ["sm_75", "sm_120", "compute_80"]),
        ("libpipit", ["--define=cuda_archs=quick"], "7.5", ["sm_90a"]),
    ],
)
def test_what_a_build_compiles(compiled, target, options, cards, codes):
    assert compiled(target, *options, cards=cards) == set(known_to_nvcc(codes))


@needs_cuda
def test_an_older_toolkit_leaves_out_what_it_lacks(compiled):
    older = {"toolkit_lacks": "sm_1..", "cards": "12.0"}
    assert compiled("dist", **older) == {"sm_75", "sm_80", "sm_90a", "compute_90"}
    assert compiled("libpipit", **older) == {"compute_80"}
