"""Runs a program that may never end, never stop printing, or take all memory."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from grader import HERE, Refusal

MEMORY_MIB = 1024
STACKS_MIB = 272 * min(os.cpu_count() or 1, 16)  # that the emulator may reserve on top of that, and hardly touches
SHOWN_BYTES = 256 * 1024


@dataclass(frozen=True)
class Limits:
    seconds: int  # of processor time, so that a busy machine gives the same mark
    file_mib: int = 256  # for each file, and for what it prints
    memory: bool = False  # whether MEMORY_MIB holds. CUDA reserves far more.
    readable: Sequence[Path] | None = None  # if given, it can use these and its own folder, and no other file


@dataclass(frozen=True)
class Ended:
    error: str  # empty for success. Otherwise it starts with its kind, as in "hang: ".
    output: str


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS raises the second for a group that has ended
        os.killpg(leader, signal.SIGKILL)


def error_of(status: int, limits: Limits) -> str:
    if status == -signal.SIGKILL:
        raise Refusal("the system has killed a process of the check; the machine may be short of memory")
    if status == -signal.SIGXCPU:
        return f"hang: it did not end in {limits.seconds} s of processor time, and was stopped"
    if status == -signal.SIGXFSZ:
        return f"output: it printed more than {limits.file_mib} MiB, and was stopped"
    if status < 0:
        return f"crash: {signal.strsignal(-status)}"
    return f"early exit: the program ended with status {status}" if status else ""


def execute(command: Sequence[str | Path], folder: Path, limits: Limits, descriptors: Sequence[int] = ()) -> Ended:
    if not (program := shutil.which(command[0])):
        raise Refusal(f"there is no program {command[0]}")
    has_memory_limit = limits.memory and sys.platform == "linux"
    kinds = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: limits.seconds, resource.RLIMIT_FSIZE: limits.file_mib << 20}
    if has_memory_limit:
        kinds[resource.RLIMIT_DATA] = (MEMORY_MIB + STACKS_MIB) << 20
    told = json.dumps([[*kinds.items()], limits.readable], default=str)

    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", HERE / "confine.py", told, program, *command[1:]],
            cwd=folder,
            env=os.environ | {"TMPDIR": str(folder), "CCACHE_DISABLE": "1"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=descriptors,
            start_new_session=True,
        )
        slept = threading.Event()  # a program that sleeps uses no processor time

        def wake() -> None:
            slept.set()
            kill_group(process.pid)

        alarm = threading.Timer(60 + 4 * limits.seconds, wake)
        try:
            alarm.start()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = -signal.SIGXCPU if slept.is_set() else os.waitstatus_to_exitcode(status)
        finally:
            alarm.cancel()
            kill_group(process.pid)
        output.seek(0)
        text = output.read(SHOWN_BYTES).decode(errors="replace") + "\n…" * bool(output.read(1))
    if has_memory_limit and usage.ru_maxrss > MEMORY_MIB << 10:
        return Ended(f"memory: it used more than {MEMORY_MIB} MiB", text)
    return Ended(error_of(process.returncode, limits), text)
