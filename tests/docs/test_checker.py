"""The checks find what is broken, and let pass what works."""

import subprocess
from pathlib import Path

import nbformat
import pytest
from commands import broken_commands, commands_in
from links import broken_links, missing_names
from pages import pages_of, render

ROOT = Path(__file__).resolve().parents[2]
FILES = {
    ".gitignore": "/build/",
    "build/made.md": "",
    "docs/a b.svg": "",
    "stage/README.md": "# Stage 1: `tiles`, P × V²\n## Again\n## Again\n<a name='here'></a>\n```sh\n# comment\n```\n",
    "stage/kernel.cuh": "struct Softmax {\n  void update_rows();\n};\n",
}


@pytest.fixture
def repository(tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path


def link_faults(root, text):
    page = root / "docs/page.md"
    page.write_text(f"# Top\n\n{text}\n", encoding="utf-8")
    return [*broken_links(root, page), *missing_names(root, page)]


def command_faults(folder, text, name="page.md"):
    (folder / name).write_text(text, encoding="utf-8")
    return list(broken_commands(ROOT, folder / name, folder))


def test_a_new_page_is_found_and_an_ignored_one_is_not(repository):
    assert pages_of(repository) == [repository / "stage/README.md"]


@pytest.mark.parametrize(
    "text",
    [
        "[a](#top) [b](..) [c](/stage/) ![d](a%20b.svg) [e](../stage/kernel.cuh#L1-L3)",
        "[a](../stage#stage-1-tiles-p--v) [b](../stage/README.md#again-1) [c](../stage#here)",
        "[a](https://example.invalid/gone) `[b](gone.md)` <!-- [c](gone.md) -->",
        "`Softmax::update_rows()` in [a](../stage/kernel.cuh)\n\n`some_other()` beside no source",
    ],
)
def test_good_links(repository, text):
    assert link_faults(repository, text) == []


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("[a](gone.md)", "no such file"),
        ("[a][b]\n\n[b]: gone.md", "no such file"),
        ("| a |\n|---|\n| ![b](gone.svg) |", "no such file"),
        ('<img src="gone.svg">', "no such file"),
        ('<picture><source srcset="a%20b.svg 1x, gone.svg 2x"></picture>', "no such file"),
        ("[a](../Stage)", "no such file"),
        ("[a](../build/made.md)", "no such file"),
        ("[a](../..)", "no such file"),
        ("[a](#bottom)", "no such anchor"),
        ("[a](../stage#again-2)", "no such anchor"),
        ("[a](../stage#comment)", "no such anchor"),
        ("[a](../stage/kernel.cuh#L4)", "no such anchor"),
        ("`update()` in [a](../stage/kernel.cuh)", "not in the source"),
        ("| a | b |\n|---|---|\n| [a](../stage/kernel.cuh) | `Online::update_rows` |", "not in the source"),
    ],
)
def test_broken_links(repository, text, fault):
    (found,) = link_faults(repository, text)
    assert fault in found


def test_commands_are_cut_out_of_their_lines():
    text = 'cd x && A="b c" ./run a \\\n  --b "c d" 2>&1 | less; ./run  # not ./run this\nls'
    assert list(commands_in(text)) == [["a", "--b", "c d"], []]


@pytest.mark.parametrize(
    "text",
    [
        "```sh\n./run apply --kernel stage1 --input qkv.npz --output ~/o.npz\n./run test -R files\n```",
        "```sh gpu\n./run sweep --kernel stage2 stage3/ilp --dtype=bf16\n```",
        "`./run list [--json]`, `./run --kernel NAME...` and `./run --version`",
    ],
)
def test_good_commands(tmp_path, text):
    assert command_faults(tmp_path, text) == []
    assert (tmp_path / "o.npz").exists() == ("apply" in text)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("```sh\n./run ladder --dim 7\n```", "exit code 2"),
        ("- a\n  ```bash\n  ./run ladder --input gone.npz\n  ```", "exit code 2"),
        ("```sh fails\n./run ladder --dim 7\n```", "exit code 2"),
        ("```sh gpu\n./run swept\n```", "no such command"),
        ("```sh gpu\n./run sweep twice\n```", "no such command"),
        ("```sh gpu\n./run sweep --base a.json\n```", "no --base"),
        ("```sh slow\n./run --dtype fp64\n```", "does not take fp64"),
        ("```sh download\n./run explain --kernel stage2 stage9\n```", "does not take stage9"),
        ("```sh\n./run test --no-such-flag\n```", "no --no-such-flag"),
        ("```sh skip\n./run\n```", "unknown mark"),
        ("Try `./run list --csv`.", "no --csv"),
    ],
)
def test_broken_commands(tmp_path, text, fault):
    (found,) = command_faults(tmp_path, text)
    assert fault in found


def test_a_notebook_has_its_commands_checked(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("!./run sweep --gone")])
    (found,) = command_faults(tmp_path, nbformat.writes(notebook), "page.ipynb")
    assert "no --gone" in found


def test_an_invalid_notebook_is_refused(tmp_path):
    page = tmp_path / "page.ipynb"
    page.write_text('{"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [{"cell_type": "code"}]}')
    with pytest.raises(nbformat.ValidationError):
        render(page)
