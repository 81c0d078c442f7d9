"""python -m flashladder peers|model, which is what ./run peers and ./run model call."""

import sys

from ._commands import main

sys.exit(main(sys.argv[1:]))
