"""Runs a program that may never end, or never stop printing."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

FILE_BLOCKS = 256 * 1024  # of 512 bytes: the most that it may write to one file
SHOWN_BYTES = 256 * 1024


@dataclass(frozen=True)
class Ended:
    status: int  # negative for a signal
    output: str

    @property
    def hung(self) -> bool:
        return -self.status in (signal.SIGXCPU, signal.SIGXFSZ)


def execute(command: Sequence[str | Path], folder: Path, cpu_seconds: int) -> Ended:
    """The limit is on processor time, so that a busy machine gives the same mark. The clock's is for what sleeps."""
    limits = f'ulimit -c 0; ulimit -f {FILE_BLOCKS}; ulimit -S -t {cpu_seconds}; exec "$@"'
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            ["sh", "-c", limits, "sh", *command],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            status = process.wait(timeout=60 + 4 * cpu_seconds)
        except subprocess.TimeoutExpired:
            status = -signal.SIGXCPU
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output.seek(0)
        return Ended(status, output.read(SHOWN_BYTES).decode(errors="replace"))
