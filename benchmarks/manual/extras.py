"""Does each extra install alone, outside the checkout, and then do its job?"""

import os
import subprocess
import tempfile
import tomllib
from pathlib import Path

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.peers import install
from benchmarks.harness.results import ROOT

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
# With no card, CUDA's wheels can only be installed, and leave the CPU working.
JOBS = {
    "cuda12": "import jax_plugins.xla_cuda12; surefoot.load('Pendulum')",
    "cuda13": "import jax_plugins.xla_cuda13; surefoot.load('Pendulum')",
    "gym": "import surefoot.gym; surefoot.load('gym:HalfCheetah-v5')",
    "playground": "surefoot.load('playground:CartpoleBalance')",
    "postgres": "import sqlalchemy; sqlalchemy.create_engine('postgresql+psycopg://')",
    "unitree": "import surefoot.deploy.unitree.robot",
    "wandb": "import wandb",
    "warp": "surefoot.load('Pendulum', physics='warp')",
    "test": "import hypothesis, pytest, xdist",
    "lint": "import importlinter, mypy, ruff",
    "docs": "import mkdocstrings_handlers.python, zensical",
}


@benchmark(extra=tuple(EXTRAS))
def extras(extra: str) -> Row:
    """With no constraints, as a user installs it."""
    with tempfile.TemporaryDirectory() as folder:
        python = install(Path(folder), f"{ROOT}[{extra}]", bytecode=False)
        job = [python, "-c", f"import surefoot; {JOBS[extra]}"]
        subprocess.run(
            job, cwd=folder, env={"PATH": os.environ["PATH"], "HOME": folder}, check=True
        )
    return {"then_runs": f"`{JOBS[extra]}`"}
