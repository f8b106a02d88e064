import tyro

from benchmarks.runner import main

tyro.cli(main, prog="python -m benchmarks")
