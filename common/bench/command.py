"""The commands, and the way from an error to an exit code: 1 for a failed check, 2 for a refused request."""

from argparse import ArgumentParser
from collections.abc import Sequence
from functools import partial

from flashladder import Error

from . import _harness, model, peers
from .command_line import progress


def main(words: Sequence[str]) -> int:
    parser = ArgumentParser(prog="flashladder")
    commands = parser.add_subparsers(required=True, dest="command")
    for name, command in {"peers": peers, "model": model}.items():
        flags = commands.add_parser(name, help=command.__doc__, description=command.__doc__, allow_abbrev=False)
        command.add_flags(flags)
        flags.set_defaults(run=command.run)
    options = parser.parse_args(words)
    run = partial(options.run, options)
    try:
        passed = _harness.with_dash_as_stdout(run) if options.json == "-" else run()
    except (Error, OSError, MemoryError) as error:
        progress(f"flashladder: {'the host is out of memory' if isinstance(error, MemoryError) else error}")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0 if passed else 1
