"""The tarball, unpacked somewhere else and used as docs/installing.md says."""

import re
import shlex
import shutil
import subprocess

import pytest

from tests.packages.harness import (
    BUILT,
    MODEL,
    PICTURE,
    assert_classifies,
    assert_searches,
    copy_app,
    run,
)

SYSTEM = r"lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so\.\d+|ld-linux.*"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("tar", "xf", BUILT / "pipit.tar.gz", "--strip-components=1", "-C", folder)
    return folder


@pytest.fixture
def app(tmp_path):
    copy_app(tmp_path)
    return tmp_path


def pkg_config(prefix, *arguments):
    env = {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    return shlex.split(run("pkg-config", *arguments, env=env))


def needed(file):
    names = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "-d", file, env={"LC_ALL": "C"}))
    return [name for name in names if not re.fullmatch(SYSTEM, name)]


def test_program(prefix):
    assert run(prefix / "bin/pipit", "run", MODEL, PICTURE, "--top", "1").split()[1] == "9"
    version = pkg_config(prefix, "--modversion", "pipit")
    assert run(prefix / "bin/pipit", "--version").split() == ["pipit", *version]


def test_pkg_config(prefix, app):
    flags = pkg_config(prefix, "--cflags", "--libs", "pipit_image")
    run("cc", "classify.c", *flags, f"-Wl,-rpath,{prefix}/lib", cwd=app)
    assert needed(app / "a.out") == ["libpipit_image.so.0", "libpipit.so.0"]
    assert_classifies(app / "a.out")


def test_pkg_config_for_tasks(prefix, app):
    flags = pkg_config(prefix, "--cflags", "--libs", "pipit_tasks")
    run("cc", "search.c", *flags, f"-Wl,-rpath,{prefix}/lib", cwd=app)
    assert needed(app / "a.out") == ["libpipit_tasks.so.0", "libpipit.so.0"]
    assert_searches(app / "a.out", folder=app)
    # Failures of the library's own, and of libpipit under it, have one message.
    (app / "embedder/tokenizer.json").write_text("{")
    for model, words in [("embedder", "tokenizer.json: "), ("search.c", "search.c")]:
        done = subprocess.run(["./a.out", model, "a", "b"], cwd=app, capture_output=True, text=True)
        assert done.returncode == 1 and words in done.stderr


def test_static_link_beside_the_same_private_names(prefix, app):
    names = "op_find, region_alloc, stbi_image_free, cudaMalloc, json_loads, tokenizer_load"
    (app / "names.c").write_text(f"int {names};\n")
    flags = pkg_config(prefix, "--cflags", "--libs", "--static", "pipit_image", "pipit_tasks")
    flags = [f"-l:lib{flag[2:]}.a" if "-lpipit" in flag else flag for flag in flags]
    run("cc", "classify.c", "names.c", "-upipit_embedder_create", *flags, cwd=app)
    assert needed(app / "a.out") == []
    assert_classifies(app / "a.out")


def test_cmake(prefix, app):
    (app / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.16)
        project(app C)
        find_package(pipit 0.1 REQUIRED)
        add_executable(shared classify.c)
        target_link_libraries(shared pipit::image)
        add_executable(static classify.c)
        target_link_libraries(static pipit::image_static)
        add_executable(search search.c)
        target_link_libraries(search pipit::tasks)
        add_executable(search_static search.c)
        target_link_libraries(search_static pipit::tasks_static)
    """)
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=app)
    run("cmake", "--build", "build", cwd=app)
    assert needed(app / "build/static") == []
    assert_classifies(app / "build/shared")
    assert_classifies(app / "build/static")
    assert_searches(app / "build/search", folder=app)
    assert_searches(app / "build/search_static", folder=app)


@pytest.mark.parametrize("language", ["-xc -std=c99", "-xc++ -std=c++11", "-xc++ -std=c++20"])
def test_headers_are_clean(prefix, app, language):
    shutil.copy(app / "classify.c", app / "source")
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Wundef", "-Werror"]
    flags = pkg_config(prefix, "--cflags", "--libs", "pipit_image")
    run("gcc", *language.split(), *warnings, "source", *flags, cwd=app)
    run("gcc", *language.split(), *warnings, "-fsyntax-only", "search.c", flags[0], cwd=app)


def test_library_needs_only_the_system(prefix):
    library = prefix / "lib/libpipit.so"
    assert "[libpipit.so.0]" in run("readelf", "-d", library)
    assert needed(library) == needed(prefix / "bin/pipit") == []
    for name in ["image", "tasks"]:
        assert needed(prefix / f"lib/libpipit_{name}.so") == ["libpipit.so.0"]


def test_licences(prefix):
    assert (prefix / "share/doc/pipit/LICENSE").read_text().startswith("MIT License")
    assert "libexif" in (prefix / "share/doc/pipit/NOTICES.md").read_text()
