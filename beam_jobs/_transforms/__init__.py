"""The `transforms` package under a second name, for a training script that has a `transforms` of its own."""

import os
import runpy

__path__ = [os.path.join(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))), "transforms")]
__version__ = runpy.run_path(os.path.join(__path__[0], "__init__.py"))["__version__"]
