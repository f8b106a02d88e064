"""Several devices in one process. They are virtual CPU devices."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import PUCK_NAME, SMALL, SMALL_FLAGS, UPDATE, assert_same_run, command

import surefoot
from surefoot.runs.config import new_config
from surefoot.worker.devices import devices_for


@pytest.fixture(scope="module")
def findings():
    program = [sys.executable, "on_four_devices.py"]
    output = subprocess.check_output(program, cwd=Path(__file__).parents[1], timeout=500)
    return json.loads(output)


@pytest.mark.parametrize("algo", ["ppo", "gru", "tqc"])
@pytest.mark.xdist_group("four devices")
def test_an_update_on_four_devices_is_that_of_one_on_the_same_data(findings, algo):
    assert sum(moved > 0 for _, moved in findings[algo].values()) > 20
    for name, (error, moved) in findings[algo].items():
        assert error <= 1e-3 * moved + 1e-7, name


@pytest.mark.xdist_group("four devices")
def test_each_device_has_worlds_of_its_own_and_updates_them_in_place(findings):
    wanted = {"masses": 32, "rows": [8] * 4, "donated": True, "agent_kept": True, "compilations": 1}
    assert findings["state"] == wanted


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_run_resumes_exactly_on_as_many_devices_and_goes_on_with_others(algo, tmp_path):
    options = SMALL if algo == "ppo" else {"learner.warmup_steps": 100, "evaluation.episodes": 4}
    unit = UPDATE if algo == "ppo" else 240
    options = options | {"evaluation.every": unit}

    def on(devices):
        return {"cluster": surefoot.Cluster(devices=devices), "video": False, "quiet": True}

    for name, updates in (("whole", 4), ("parts", 2)):
        out = tmp_path / name
        surefoot.train(
            PUCK_NAME, algo=algo, steps=updates * unit, out=out, options=options, **on(4)
        )
    surefoot.resume(tmp_path / "parts", steps=4 * unit, **on(4))
    assert_same_run(tmp_path / "parts", tmp_path / "whole")

    surefoot.resume(tmp_path / "parts", steps=5 * unit, **on(2))
    run = surefoot.resume(tmp_path / "parts", steps=6 * unit, **on(1))
    assert [line["step"] for line in run.metrics] == [unit * count for count in range(1, 7)]
    assert not run.incidents


def test_worlds_that_do_not_divide_are_refused_with_counts_that_do(tmp_path):
    result = command("train", PUCK_NAME, *SMALL_FLAGS, "--devices", 3, "--out", tmp_path / "run")
    assert result.returncode == 2
    assert "32 worlds do not divide among 3 devices. Use --learner.worlds 30 or 33" in result.stderr
    assert not (tmp_path / "run").exists()


def test_unasked_it_takes_as_many_gpus_as_the_worlds_allow(monkeypatch):
    config = new_config(PUCK_NAME, SMALL)
    card = type("Card", (), {"platform": "gpu"})
    monkeypatch.setattr("jax.devices", lambda: [card] * 6)
    assert len(devices_for(config, None)) == 4
    with pytest.raises(surefoot.InputError, match="JAX finds 6"):
        devices_for(config, 8)
