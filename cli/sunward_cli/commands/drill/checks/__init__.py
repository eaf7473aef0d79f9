"""The checks, by subject. `runner.py` has their order."""
