"""The local runner's uses of Beam's private parts. Only `runners.local` imports this package.

tests/runners/test_beam_internals.py checks each part by name. Run it first when you raise Beam's version.
"""
