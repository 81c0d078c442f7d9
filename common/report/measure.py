"""The short set that is run when no files are given."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from . import RefusedError

STDERR = 2

# The ladders share a shape, so they make the curves against length. Stage 0 needs 512 MiB for the longest.
ON_GPU = {f"ladder-{seq}": ["ladder", "--seq", str(seq)] for seq in (256, 512, 1024, 2048)} | {
    "paper": ["paper", "ablation", "interval", "accuracy", "ceilings"]
}
ON_EMULATOR = {f"ladder-{seq}": ["ladder", "--seq", str(seq)] for seq in (128, 256, 512)} | {
    "paper": ["paper", "accuracy"]
}


def measure(program: Path, page: Path, backend: str | None) -> tuple[list[Path], bool]:
    """Returns the result files, which are in a new folder beside the page, and whether every check passed."""
    backend = _find_backend(program, backend)
    steps = ON_GPU if backend == "gpu" else ON_EMULATOR
    folder = page.with_name(f"{page.stem}-{time.strftime('%Y%m%d-%H%M%S')}")
    folder.mkdir()
    paths = [folder / f"{name}.json" for name in steps]
    codes = []
    for number, (path, words) in enumerate(zip(paths, steps.values(), strict=True), 1):
        print(f"\n{number} of {len(steps)}: ./run {' '.join(words)}", file=sys.stderr, flush=True)
        codes.append(subprocess.call([program, *words, "--backend", backend, "--json", path], stdout=STDERR))
        if codes[-1] not in (0, 1):
            print("That did not finish, so the page goes without what it lacks.", file=sys.stderr)
    written = [path for path in paths if path.exists()]
    if not written:
        folder.rmdir()
        raise RefusedError("nothing could be measured; the causes are above")
    print(f"\nThe results are in {folder}", file=sys.stderr)
    return written, all(code in (0, 2) for code in codes)


def _find_backend(program: Path, wanted: str | None) -> str:
    """Runs a tiny ladder, which also builds the program and says why there is no GPU."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "probe.json")
        words = ["ladder", "--kernel", "stage1", "--seq", "16", *(["--backend", wanted] if wanted else [])]
        subprocess.call([program, *words, "--json", path], stdout=subprocess.DEVNULL)
        if not path.exists():
            raise RefusedError("nothing can be measured here; the cause is above")
        return str(json.loads(path.read_bytes())["backend"])
