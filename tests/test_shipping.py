"""Installs as users make them. These need a package index."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*words, **settings):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, **settings)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a clone would hold, were the working tree committed."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    shutil.copytree(ROOT / "src", folder / "src")
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        run(*git, *words)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_trains_on_one_core_without_a_home(source, repository, tmp_path):
    place = tmp_path / "mes expériences"
    python, package = place / "env/bin/python", f"git+{repository.as_uri()}"
    if source == "wheel":
        run(*UV, "build", "--wheel", "--out-dir", tmp_path, repository)
        (package,) = tmp_path.glob("*.whl")
    run(*UV, "venv", "--python", sys.executable, python.parents[1])
    run(*UV, "pip", "install", "--python", python, "-c", ROOT / "constraints.txt", package)

    (home := tmp_path / "home").touch()  # not even root can write below a file
    kept = {name: os.environ[name] for name in ("PATH", "XLA_FLAGS")}
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))] if shutil.which("taskset") else []
    flags = ["--steps", 1, "--out", "marche à pied", "--task.episode-length", 5]
    flags += ["--no-video"] * (source == "git")
    line = [*one_core, python.with_name("surefoot"), "train", "Go1Walk", *flags]
    assert "Warning" not in run(*line, cwd=place, env=kept | {"HOME": str(home)}).stderr
    made = {path.name for path in (place / "marche à pied").iterdir()}
    assert {"policy.onnx", "report.html", *["rollout.mp4"] * (source == "wheel")} <= made


@pytest.mark.parametrize("platform", ["aarch64-apple-darwin", "aarch64-manylinux_2_31"])
@pytest.mark.parametrize("python", ["3.11", "3.13"])
def test_every_dependency_has_a_wheel_for_arm(platform, python):
    flags = "--python-platform", platform, "--python-version", python, "--only-binary", ":all:"
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    pins = run(*UV[:-1], "pip", "compile", ROOT / "pyproject.toml", *flags, env=environment).stdout
    assert "jaxlib==" in pins


def test_the_runtime_installs_without_jax_or_mujoco(repository, tmp_path):
    """By the two lines of the manual. It gets as far as looking for the robot, on loopback."""
    from unitree_bench import GO2, standing_policy

    python, manual = tmp_path / "env/bin/python", (ROOT / "docs/reference/deploying.md").read_text()
    run(*UV, "venv", "--python", sys.executable, python.parents[1])
    for line in manual.partition("pip install --no-deps")[2].partition("```")[0].splitlines():
        words = line.removeprefix("pip install").split()
        words += ["--no-deps"] * (words == ["."])
        run(*UV, "pip", "install", "--python", python, *words, cwd=repository)
    assert not [*tmp_path.glob("env/lib/*/*/jax*"), *tmp_path.glob("env/lib/*/*/mujoco*")]
    line = [python.with_name("surefoot"), "deploy", standing_policy(GO2, tmp_path / "go2.onnx")]
    line += ["--to", "unitree-go2", "--interface", "lo", "--domain", "9"]
    result = subprocess.run(line, capture_output=True, text=True)
    assert "No unitree-go2 sends its state on lo" in result.stderr
