"""Prints the requirements in setup.py, with those of the extras that are named: `python .ci/requirements.py gcp`."""

import runpy
import sys
from pathlib import Path
from unittest import mock

with mock.patch("setuptools.setup") as setup:
    runpy.run_path(str(Path(__file__).parent.parent / "setup.py"))
declared = setup.call_args.kwargs
print(*declared["install_requires"], sep="\n")
for extra in sys.argv[1:]:
    print(*declared["extras_require"][extra], sep="\n")
