"""Other people's packages, each set in an environment of its own."""

import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from benchmarks.harness.commands import kept
from benchmarks.harness.results import ROOT
from surefoot.guard.installation import read_installation

# Not `python -m uv`, which would prefer this interpreter to an activated environment.
UV = [find_uv_bin(), "--quiet"]
# These run in the peers' environments, so they import nothing of Surefoot.
SCRIPTS = ROOT / "benchmarks/peers"


def install(
    folder: Path, *packages: str, python: str = sys.executable, bytecode: bool = True
) -> Path:
    """Make an environment with these packages, and return its interpreter.

    Args:
        bytecode: Compile it now, so that the first import is not slower than later ones.
    """
    interpreter = folder / "bin/python"
    subprocess.run([*UV, "venv", "--allow-existing", "--python", python, folder], check=True)
    subprocess.run(
        [*UV, "pip", "install", *["--compile-bytecode"] * bytecode, "-p", interpreter, *packages],
        check=True,
    )
    return interpreter


def versions_in(python: Path, *packages: str) -> dict[str, str | None]:
    installation = read_installation(str(python))
    return {name: installation.version(name) for name in packages}


def sbx() -> tuple[list[str], dict[str, str | None]]:
    """The command that runs SBX's side of a comparison, and the versions that it uses."""
    python = install(kept("sbx"), "sbx-rl==0.28.0", "rl_zoo3==2.9.2", "optuna", "pandas")
    command = [str(python), str(SCRIPTS / "sbx_pendulum.py")]
    return command, versions_in(python, "sbx-rl", "rl_zoo3", "jax", "gymnasium")
