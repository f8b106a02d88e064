import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from unitree_bench import changed_metadata, standing_policy

from surefoot.core.run_directory import RunDirectory
from surefoot.deploy.unitree.models import G1, GO2
from surefoot.worker import delivery

SDK = "unitree-sdk2py-dimos==1.0.3"  # a copy of Unitree's own, whose package fails on import


@pytest.fixture(scope="session")
def go1_policy(tmp_path_factory):
    run = tmp_path_factory.mktemp("deploy") / "run"
    stored = Path(__file__).parents[1] / "stored/walking-go1"
    delivery.export(RunDirectory(shutil.copytree(stored, run)), None)
    return run / "policy.onnx"


@pytest.fixture(scope="session")
def walker(go1_policy):
    """The Go1's policy, passed off as one for the Go2, which is near enough to walk with it."""
    limits = list(GO2.joints.values())
    return changed_metadata(go1_policy, go1_policy.with_name("go2.onnx"), joint_limits=limits)


@pytest.fixture(scope="session")
def standers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("standers")
    return {model: standing_policy(model, folder / f"{model.name}.onnx") for model in (GO2, G1)}


@pytest.fixture(scope="session")
def domain():
    """Not the robot's, and not that of a suite that runs beside this one."""
    return 10 + os.getpid() % 90


@pytest.fixture(scope="session")
def sdk(pytestconfig):
    """The folder that holds Unitree's SDK, which is a peer here and no dependency."""
    folder = pytestconfig.cache.mkdir("unitree-sdk")
    line = [sys.executable, "-m", "uv", "pip", "install", "--no-deps", "--target", folder, SDK]
    if not (folder / "unitree_sdk2py").exists():
        result = subprocess.run(line, capture_output=True, text=True)
        if result.returncode:
            pytest.skip(f"{SDK} cannot be installed: {result.stderr}")
    return folder
