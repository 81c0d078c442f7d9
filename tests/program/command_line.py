"""Runs this folder's tests:  python3 command_line.py PROGRAM [unittest's flags]"""

import os
import sys
import unittest
from pathlib import Path

os.environ["FLASHLADDER"] = str(Path(sys.argv[1]).resolve())
unittest.main(module=None, argv=[sys.argv[0], "discover", "-s", str(Path(__file__).parent), *sys.argv[2:]])
