import sys

from grader.command import main

sys.exit(main())
