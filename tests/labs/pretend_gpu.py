"""A build with a GPU and no emulator, made of the emulator's runner. It cannot time anything."""

import json
import os
import subprocess
import sys
from pathlib import Path


def environment(folder, sm):
    """In which a check finds a card of that generation."""
    real_runner = Path(os.environ["FLASHLADDER_LAB_TOOLS"]).read_text().partition("\n")[0].removeprefix("runner ")
    (folder / "tools.txt").write_text(f"runner {sys.executable};{__file__};{real_runner};{sm}\nbackends gpu\n")
    return {"FLASHLADDER_LAB_TOOLS": str(folder / "tools.txt")}


def run(real_runner, sm, request_file, reply_file):
    request = json.loads(Path(request_file).read_text())
    assert request["backend"] == "gpu"
    if request["do"] in ("time", "judge") and "inputs" not in request:
        Path(reply_file).write_text('{"seconds": 0.001}')
        return 0
    Path(request_file).write_text(json.dumps(request | {"backend": "emulator", "arch": sm}))
    return subprocess.call([real_runner, request_file, reply_file])


if __name__ == "__main__":
    sys.exit(run(*sys.argv[1:]))
