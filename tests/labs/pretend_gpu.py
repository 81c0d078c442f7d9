"""A build with a GPU and no emulator, made of the emulator's compiler and runner. It cannot time anything."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path


def environment(folder, sm):
    """In which a check finds a card of that generation."""
    tools = Path(os.environ["FLASHLADDER_LAB_TOOLS"]).read_text()
    runner, real_runner = folder / "runner", re.search("^runner (.*)", tools, re.MULTILINE)[1]
    runner.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, __file__, "run", real_runner, str(sm)])} "$@"\n')
    runner.chmod(0o755)
    tools = tools.replace("\ngpu_", "\nunused_").replace("\nemulator_", "\ngpu_")
    tools = tools.replace("gpu_compiler ", f"gpu_compiler {sys.executable};{__file__};compile;")
    (folder / "tools.txt").write_text(f"{tools}runner {runner}\ngpu_architectures {sm}-real\n")
    return {"FLASHLADDER_LAB_TOOLS": str(folder / "tools.txt")}


def run(real_runner, sm, request_file, reply_file):
    request = json.loads(Path(request_file).read_text())
    assert request["backend"] == "gpu"
    if request.get("timed"):
        Path(reply_file).write_text('{"seconds": 0.001}')
        return 0
    Path(request_file).write_text(json.dumps(request | {"backend": "emulator", "arch": sm}))
    return subprocess.call([real_runner, request_file, reply_file])


if __name__ == "__main__":
    if sys.argv[1] == "run":
        sys.exit(run(*sys.argv[2:]))
    sys.exit(subprocess.call([word for word in sys.argv[2:] if not word.startswith("-gencode=")]))
