"""A result replaces only a file of its own kind. common/cli/files/replacing.cpp has the same rule for C++."""

import re
from pathlib import Path
from typing import NamedTuple

KNOWN_SUFFIX = re.compile(r"\.(cu|cuh|cpp|h|py|md|npy|npz|safetensors|json|csv|html)")


class Kind(NamedTuple):
    what: str
    suffix: str
    start: bytes  # a pattern for the first bytes

    def objection(self, path: Path) -> str | None:
        """Why this kind must not be written there. A new or an empty file has only its name to go by."""
        if path.exists() and path.stat().st_size:
            with path.open("rb") as file:
                if not re.match(self.start, file.read(512), re.DOTALL):
                    return f"{path} is not {self.what}, and would be lost; write to another file, or delete it first"
        elif path.suffix.lower() != self.suffix and KNOWN_SUFFIX.fullmatch(path.suffix.lower()):
            return f"{path} is not a name for {self.what}; give a name that ends in {self.suffix}"
        return None
