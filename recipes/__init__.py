"""One short script per experiment. Each can be copied elsewhere, changed, and run with `python` or `ivkit run`."""
