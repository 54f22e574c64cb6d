"""Holds the libraries to abi.txt. A line there may never change or go, but a struct's size.

A struct whose first field is `size` may grow at its end, and so may those that only pipit
allocates: pipit_call, pipit_port, pipit_tokens, pipit_task_info, pipit_reply, pipit_segment and the
_facts structs. To add to the interface, add the lines that this test reports.
"""

import re

import pytest

from tests.packages.harness import BUILT, ROOT, run

DIST = BUILT / "dist"
LISTED = (ROOT / "tests/packages/abi.txt").read_text().splitlines()
HEADERS = ["-include", "pipit_image.h", "-include", "pipit_tasks.h"]
GCC = ["gcc", f"-I{DIST}/include", *HEADERS, "-xc", "-"]


def prototypes(folder):
    run(*GCC, "-fsyntax-only", "-aux-info", folder / "list", input="")
    return re.findall(r"extern (.*pipit_\w+ \(.*\));", (folder / "list").read_text())


def layouts(folder):
    """Has the compiler print each struct's fields, and each constant."""
    header = run(*GCC, "-E", "-P", input="")
    prints = []
    for name, body in re.findall(r"typedef struct (pipit_\w+) \{(.*?)\}", header, re.DOTALL):
        prints.append(f'"{name}: %zu bytes", sizeof({name})')
        for declaration in body.split(";")[:-1]:
            declaration = " ".join(declaration.split())
            function = re.findall(r"\(\*(\w+)\)", declaration)
            for field in function or re.findall(r"(\w+)(?:\[\d+\])?(?:,|$)", declaration):
                prints.append(f'"{name}.{field}: at %zu, {declaration}", offsetof({name}, {field})')
    constants = [*re.findall(r"(PIPIT_\w+) =", header), "PIPIT_MAX_RANK", "PIPIT_MAX_OPERANDS"]
    prints += [f'"{name} = %d", {name}' for name in constants]
    body = "".join(f"printf({arguments}); putchar(10);\n" for arguments in prints)
    run(*GCC, "-o", folder / "print", input=f"#include <stdio.h>\nint main() {{ {body} }}")
    return run(folder / "print").splitlines()


def test_headers_match_the_list(tmp_path):
    found = prototypes(tmp_path) + layouts(tmp_path)
    assert [line for line in LISTED if line not in found] == [], "this breaks existing programs"
    new = [line for line in found if line not in LISTED]
    assert not new, "add to abi.txt:\n" + "\n".join(new)


@pytest.mark.parametrize("form", ["so", "a"])
@pytest.mark.parametrize("library", ["pipit", "pipit_image", "pipit_tasks"])
def test_only_a_librarys_own_functions_are_exported(library, form):
    table = "--dynamic" if form == "so" else "--extern-only"
    symbols = run("nm", table, "--defined-only", DIST / f"lib/lib{library}.{form}")
    exported = set(re.findall(r"^\w+ [^A] ([^@\n]+)", symbols, re.MULTILINE))
    headers = [f"{library}.h"] + ["pipit_types.h"] * (library == "pipit")
    text = "".join((DIST / "include" / name).read_text() for name in headers)
    assert exported == set(re.findall(r"^PIPIT_(?:API|CALL) .*?(pipit_\w+)\(", text, re.MULTILINE))
