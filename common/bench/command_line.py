"""What both commands share: flags, tables on stdout, progress on stderr, and the result file."""

import json
import sys
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

import torch

from flashladder import Error, KernelInfo, kernels
from report.writing import say

from . import _harness

T = TypeVar("T")


def spelled(read: Callable[[str], T], choices: Collection[T] = ()) -> Callable[[str], T]:
    """Makes an argparse type from one of the harness's readers, so that every command takes the same spellings."""

    def value_of(text: str) -> T:
        try:
            value = read(text)
        except Error as cause:
            raise ArgumentTypeError(cause) from None
        if choices and value not in choices:
            raise ArgumentTypeError(f"'{text}' is not one of {', '.join(map(str, choices))}")
        return value

    return value_of


def seconds(text: str) -> float:
    if (value := _harness.number_from(text)) < 0:
        raise Error(f"'{text}' is below 0")
    return value


class _AddNames(Action):
    def __call__(self, _: ArgumentParser, options: Namespace, lists: Any, __: str | None = None) -> None:  # noqa: ANN401
        setattr(options, self.dest, [*(getattr(options, self.dest) or []), *chain(*lists)])


def add_names(flags: ArgumentParser, flag: str, help: str, nargs: str = "+", read: Callable[[str], str] = str) -> None:
    """A flag that takes names in any case, with spaces or commas between them."""
    names = spelled(lambda text: [read(name) for name in _harness.names_from(text)])
    flags.add_argument(flag, nargs=nargs, action=_AddNames, type=names, metavar="NAME", help=help)


def add_common_flags(flags: ArgumentParser) -> None:
    flags.add_argument("--backend", type=str.lower, choices=["gpu", "emulator"], help="by default the GPU, if any")
    flags.add_argument("--json", metavar="FILE", help="also write the results as JSON; - prints only the JSON")


def choose_device(backend: str | None) -> torch.device:
    has_gpu = torch.cuda.is_available() and any(kernel.available for kernel in kernels("cuda"))
    if backend == "gpu" and not has_gpu:
        cause = "this build of flashladder cannot run on the card" if torch.cuda.is_available() else "PyTorch sees none"
        raise Error(f"this needs a GPU, and {cause}")
    return torch.device("cuda" if has_gpu and backend != "emulator" else "cpu")


def find_kernels(names: Iterable[str], device: torch.device) -> list[KernelInfo]:
    table = {kernel.name: kernel for kernel in kernels(device)}
    try:
        return [table[name] for name in dict.fromkeys(names)]
    except KeyError as name:
        raise Error(f"unknown kernel {name}; the kernels are {', '.join(table)}") from None


def progress(text: str) -> None:
    say(text, sys.stderr)


def print_table(title: str, rows: Sequence[Mapping[str, str]], notes: Iterable[str] = ()) -> None:
    """Each row maps the same headings to its cells."""
    if rows:
        table = _harness.table_text(list(rows[0]), [list(row.values()) for row in rows])
        say(f"\n{title}\n\n{table}" + "".join(f"\n{note}" for note in dict.fromkeys(notes)))


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def write_json(
    path: str | None,
    command: str,
    device: torch.device,
    results: Mapping[str, object],
    pace: _harness.Pace | None = None,
) -> None:
    if path is not None:
        text = json.dumps({"torch": torch.__version__, **results})
        finite = json.loads(text, parse_constant=lambda _: None)  # JSON has no NaN
        contents = json.dumps(finite, ensure_ascii=False).encode(errors="replace")
        _harness.write_atomically(path, _harness.document(command, contents, device.type == "cuda", pace).encode())
