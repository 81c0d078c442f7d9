"""Runs the ./run commands of a page's sh blocks in order, on the emulator, in one scratch folder.

GitHub does not show a word after a fence's language, so a block can be marked:

    ```sh gpu, ```sh slow, ```sh download    it is not run
    ```sh fails                              a command may also exit with 1

What is not run, and that includes the commands in the prose, has its flags checked against --help.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from functools import cache
from itertools import takewhile

from pages import render

SHELLS = ("sh", "bash", "shell", "console")
EXIT_CODES = {"": [0], "fails": [0, 1], "gpu": [], "slow": [], "download": []}  # by mark; none if it is not run
NEVER_RUN = ("test", "peers", "model")
PATIENCE = 600  # seconds; only a command that needs a mark comes near

# Tensors that a page asks its reader to bring.
SUPPLIED = {
    f"{name}.{kind}": f"tests/files/fixtures/{fixture}.{kind}"
    for name in ("qkv", "layer")
    for kind, fixture in {"safetensors": "fp16", "npz": "stored"}.items()
}


def commands_in(text):
    """The arguments of each ./run, up to a pipe, a redirection or the like."""
    for line in text.replace("\\\n", " ").splitlines():
        if "./run" not in line:
            continue
        lexer = shlex.shlex(re.sub(r"\s\d>", " >", line), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = iter(lexer)
        while "./run" in words:  # which consumes them up to there
            yield list(takewhile(lambda word: word.strip(";&|<>()"), words))


def execute(command, folder):
    return subprocess.run(
        ["timeout", str(PATIENCE), *command],
        cwd=folder,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )


@cache
def help_of(root, *names):
    result = execute(["ctest", "--help"] if names == ("test",) else ["./run", *names, "--help"], root)
    return result.stdout if result.returncode == 0 else None


@cache
def kernels_of(root):
    return [kernel["name"] for kernel in json.loads(execute(["./run", "list", "--json"], root).stdout)]


def mentions(text, word):
    return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text) is not None


def choices_of(root, usage, flag):
    """None if the flag takes anything. CLI11 prints --flag TEXT:{a,b}, and argparse --flag {a,b} or --flag [{a,b}."""
    if flag == "--kernel":
        return kernels_of(root)
    listed = re.search(rf"{re.escape(flag)} (?:\w+:|\[)?\{{([^}}]*)\}}", usage)
    return listed and listed[1].split(",")


def wrong_words(root, arguments):
    words = [part.strip("[].") for word in arguments for part in (word.split("=", 1) if word[:2] == "--" else [word])]
    names = list(takewhile(re.compile("[a-z][a-z-]*").fullmatch, words))
    if not names and not {"--help", "--version"}.intersection(words):
        names = ["ladder"]
    usage = help_of(root, *names)
    if usage is None or not all(mentions(help_of(root, names[0]), name) for name in names[1:]):
        yield "no such command"
        return
    flag = choices = None
    for word in words:
        if re.match("--?[a-zA-Z]", word):
            flag, choices = word, choices_of(root, usage, word)
            if not mentions(usage, flag):
                yield f"--help has no {flag}"
        elif choices and word not in choices and re.search("[a-z0-9]", word):  # a word such as NAME stands for any
            yield f"{flag} does not take {word}"


def failure(arguments, exit_codes, scratch):
    # The shell is there to expand patterns. The reader's home is the scratch folder too.
    words = [
        shlex.quote(word) if re.search(r"[\s'\"]", word) else re.sub(r"^(~|\$HOME)", ".", word) for word in arguments
    ]
    result = execute(["bash", "-uc", " ".join(["./run", *words])], scratch)
    if result.returncode not in exit_codes:
        yield f"exit code {result.returncode}\n{result.stdout[-2000:]}{result.stderr[-2000:]}"


def furnish(root, scratch):
    (scratch / "run").symlink_to(root / "run")
    shutil.copytree(root / "docs", scratch / "docs")
    for name, source in {"LICENSE": "LICENSE", "my_kernel.cu": "stage2_flash_v2/05_async.cu", **SUPPLIED}.items():
        shutil.copy(root / source, scratch / name)


def broken_commands(root, page, scratch):
    furnish(root, scratch)
    for code in render(page).select("pre, code:not(pre code)"):
        in_shell = code.get("lang") in SHELLS
        mark = code.get("data-meta", "") if in_shell else "slow"
        if mark not in EXIT_CODES:
            yield f"unknown mark '{mark}'"
            continue
        lines = code.text if in_shell else "\n".join(re.findall(r"^\./run\b.*", code.text, re.MULTILINE))
        for arguments in commands_in(lines):
            if EXIT_CODES[mark] and not (arguments and arguments[0] in NEVER_RUN):
                faults = failure(arguments, EXIT_CODES[mark], scratch)
            else:
                faults = wrong_words(root, arguments)
            yield from (f"{' '.join(['./run', *arguments])}: {fault}" for fault in faults)
