"""A build with a GPU and no emulator, made of the emulator's runner. It cannot time anything."""

import json
import os
import sys
from pathlib import Path


def environment(folder, sm):
    """In which a check finds a card of that generation."""
    real_runner = Path(os.environ["FLASHLADDER_LAB_TOOLS"]).read_text().partition("\n")[0].removeprefix("runner ")
    (folder / "tools.txt").write_text(f"runner {sys.executable};{__file__};{real_runner};{sm}\nbackends gpu\n")
    return {"FLASHLADDER_LAB_TOOLS": str(folder / "tools.txt")}


def run(real_runner, sm, request_file, descriptor):
    request = json.loads(Path(request_file).read_text())
    assert request["backend"] == "gpu"
    if request["do"] == "time":
        os.write(int(descriptor), b'{"seconds": 0.001}')
        return
    Path(request_file).write_text(json.dumps(request | {"backend": "emulator", "arch": sm}))
    os.execv(real_runner, [real_runner, request_file, descriptor])


if __name__ == "__main__":
    run(*sys.argv[1:])
