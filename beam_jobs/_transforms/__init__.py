"""The `transforms` package under a second name, for a training script that has a `transforms` of its own."""

import os

__path__ = [os.path.join(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))), "transforms")]
