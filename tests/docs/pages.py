"""A repository's Markdown files and notebooks, rendered by GitHub's own parser."""

import subprocess
from functools import cache
from html import escape

import cmarkgfm
import nbformat
from bs4 import BeautifulSoup
from cmarkgfm.cmark import Options

FULL_INFO_STRING = 1 << 16  # which the binding has no name for: what follows a fence's language becomes data-meta


@cache
def files_of(root):
    """What a clone would have once everything is committed. A build's files are not on GitHub."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=root, text=True).split("\0")
    return sorted(root / name for name in names if (root / name).is_file())


def pages_of(root):
    return [file for file in files_of(root) if file.suffix in (".md", ".ipynb")]


def html_of(markdown):
    return cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE | FULL_INFO_STRING)


def html_of_cell(cell):
    """A notebook is for a machine with a GPU, so its shell lines become a block with that mark."""
    if cell.cell_type == "markdown":
        return html_of(cell.source)
    lines = "\n".join(line.lstrip().removeprefix("!") for line in cell.source.splitlines() if "./run" in line)
    return f'<pre lang="sh" data-meta="gpu">{escape(lines)}</pre>'


@cache
def render(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".md":
        return BeautifulSoup(html_of(text), "html.parser")
    notebook = nbformat.reads(text, as_version=4)
    nbformat.validate(notebook)
    return BeautifulSoup("".join(map(html_of_cell, notebook.cells)), "html.parser")
