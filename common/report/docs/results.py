"""Measures the files of docs/results again, by the commands in the tables of that folder's README."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from .. import RefusedError
from ..files import read
from ..output import write_whole
from ..schema import Header
from .ncu import profiler_for

STDERR = 2
ROW = re.compile(r"^\| ([\w-]+) \| `\./run ([^`]+)`", re.MULTILINE)

# Most of the time goes into compiling the peers and into the reference's large arrays. Neither changes a result.
QUICKER = {
    "FLASH_ATTENTION_CUTE_DSL_CACHE_ENABLED": "1",
    "GLIBC_TUNABLES": f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold={2**25}:glibc.malloc.trim_threshold={2**32}",
}


def measure_results(root: Path, names: Sequence[str]) -> bool:
    """With no names, all files. Returns whether every check passed. A run that does not finish replaces nothing."""
    folder = root / "docs/results"
    commands = dict(ROW.findall((folder / "README.md").read_text(encoding="utf-8")))
    names = [Path(name).stem for name in names] or list(commands)
    if unknown := [name for name in names if name not in commands]:
        raise RefusedError(f"there is no result file {unknown[0]}; the files are {', '.join(commands)}")

    passed, unfinished = True, []
    for number, name in enumerate(names, 1):
        print(f"\n{number} of {len(names)}, {name}: ./run {commands[name]}", file=sys.stderr, flush=True)
        command, start = [str(root / "run"), *shlex.split(commands[name])], time.monotonic()
        try:
            if name.startswith("ncu-"):
                write_whole(folder / f"{name}.csv", _profile(command))
            else:
                passed &= _replace(folder / f"{name}.json", command)
        except (RefusedError, OSError) as cause:
            unfinished.append(name)
            print(f"{name} stays as it was: {cause}", file=sys.stderr)
        print(f"{name} took {time.monotonic() - start:.0f} s.", file=sys.stderr)
    if unfinished:
        raise RefusedError(f"could not measure {' '.join(unfinished)}; the causes are above")
    return passed


def _replace(path: Path, command: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        new = Path(scratch, path.name)
        code = subprocess.call([*command, "--json", new], stdout=STDERR, env=QUICKER | dict(os.environ))
        if code not in (0, 1) or not read(new).header.complete:
            raise RefusedError(f"its command ended with exit code {code}")
        if path.exists():
            _refuse_a_loss(read(path).header, read(new).header)
        write_whole(path, new.read_text(encoding="utf-8"))
    return code == 0


def _refuse_a_loss(old: Header, new: Header) -> None:
    if new.backend != old.backend:
        raise RefusedError(f"it is from the {old.backend}, which this machine did not use")
    if lost := [name for name in new.missing if name not in old.missing]:
        raise RefusedError(f"it has {', '.join(lost)}, which this machine lacks")


def _profile(command: list[str]) -> str:
    done = subprocess.run([*profiler_for(command), *command], stdout=subprocess.PIPE, encoding="utf-8", check=False)
    if not (lines := [line for line in done.stdout.splitlines(keepends=True) if line.startswith('"')]):
        raise RefusedError(f"ncu measured nothing: {done.stdout.strip()}")
    return "".join(lines)
