"""Surefoot's messages against those of Unitree's SDK, and the simulator that takes them."""

import dataclasses
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from unitree_bench import standing_policy

import surefoot
from surefoot.deploy.unitree import messages
from surefoot.deploy.unitree.commands import command_message
from surefoot.deploy.unitree.idl_types import sample_type
from surefoot.deploy.unitree.models import G1, GO2
from surefoot.deploy.unitree.network import Network, loopback
from surefoot.deploy.unitree.physics import Physics
from surefoot.deploy.unitree.robot import Unitree
from surefoot.deploy.unitree.simulator import Simulator

PACKAGES = {GO2: "unitree_go", G1: "unitree_hg"}
each_model = pytest.mark.parametrize("model", [GO2, G1], ids=lambda model: model.name)


@pytest.fixture
def theirs(sdk, monkeypatch):
    monkeypatch.syspath_prepend(sdk)
    return lambda module: importlib.import_module(f"unitree_sdk2py.{module}")


def blank(theirs, model, kind):
    return getattr(theirs("idl.default"), f"{PACKAGES[model]}_msg_dds__Low{kind}_")()


def fill_alike(their, our, rng):
    """Every field of the SDK's message, and the one of that name in ours, at random."""
    for field in dataclasses.fields(their):
        old, own = getattr(their, field.name), our[field.name]
        if own.dtype.names:
            pairs = zip(old, own, strict=True) if own.shape else [(old, own)]
            for each, record in pairs:
                fill_alike(each, np.asarray(record), rng)
        else:
            is_float = own.dtype.kind == "f"
            top = 127 if is_float or own.itemsize == 1 else np.iinfo(own.dtype).max // 2
            own[...] = rng.uniform(-top * is_float, top, own.shape)
            setattr(their, field.name, own.tolist())


@each_model
@pytest.mark.parametrize("kind", ["Cmd", "State"])
def test_random_messages_equal_the_sdks_byte_for_byte(model, kind, theirs):
    layout, rng = model.command if kind == "Cmd" else model.state, np.random.default_rng(0)
    ours = sample_type(layout, "uint8")
    for _ in range(20):
        their, our = blank(theirs, model, kind), np.zeros((), layout)
        fill_alike(their, our, rng)
        assert messages.crc(our) == theirs("utils.crc").CRC().Crc(their)
        assert ours(our).serialize() == their.serialize()
        assert ours.deserialize(their.serialize()).message == our
    assert ours.__idl__.get_type_id() == type(their).__idl__.get_type_id()


@each_model
def test_random_commands_equal_those_made_as_the_sdks_examples_do(model, theirs):
    rng, count = np.random.default_rng(1), len(model.joints)
    for _ in range(20):
        command = surefoot.MotorCommand(*rng.uniform(0, 50, (3, count)))
        their = blank(theirs, model, "Cmd")
        if model is GO2:
            their.head, their.level_flag = [0xFE, 0xEF], 0xFF
            for motor in their.motor_cmd:
                motor.mode, motor.q, motor.dq = 1, 2.146e9, 16000.0
        else:
            their.mode_machine = 5
        for motor, row in zip(their.motor_cmd, np.transpose(command).tolist(), strict=False):
            motor.mode, motor.dq, (motor.q, motor.kp, motor.kd) = 1, 0.0, row
        their.crc = theirs("utils.crc").CRC().Crc(their)
        ours = sample_type(model.command, "byte")(command_message(model, command, 5))
        assert ours.serialize() == their.serialize()


@pytest.mark.parametrize(("model", "expected"), [(GO2, 0xBCF1FB10), (G1, 0x20AED660)])
def test_known_crcs(model, expected):
    message = np.zeros((), model.command)
    message["motor_cmd"]["q"][0] = 1
    assert messages.crc(message) == expected


def test_the_types_are_described_as_by_the_sdk_on_the_robots_cyclone_dds():
    layouts = GO2.command, GO2.state, G1.command, G1.state
    ids = [bytes(sample_type(each, "byte").__idl__.get_type_id().value).hex() for each in layouts]
    assert ids == [  # as Cyclone DDS 0.10.2 gives them
        "52cc8eb0d427d692aa2b20a90540",
        "08f239c471d3a27e67e7c7723184",
        "42b0283aa7e1bb592ec898a0dbed",
        "2be9706c9587e8d8afd8bfc6de7b",
    ]


def test_the_remote_is_read_as_the_sdk_writes_it(theirs):
    sys.modules.setdefault("pygame", type(sys)("pygame"))  # which it imports and does not need
    robot, state = Unitree(GO2, "lo", 1, 0.03), np.zeros((), GO2.state)
    for button, meaning in {"start": "stand", "A": "start", "B": "stop", "back": "stop"}.items():
        joystick = theirs("utils.joystick").Joystick()
        getattr(joystick, button).data = 1
        joystick.lx.data, joystick.ly.data, joystick.rx.data = 0.25, 0.5, -1.0
        state["wireless_remote"] = joystick.combine()
        sticks = {"forward": 0.5, "left": -0.25, "turn_left": 1.0}
        assert robot._as_reading(state).remote == surefoot.Remote(**{meaning: True}, **sticks)


@each_model
def test_the_tables_of_joints_are_those_of_the_models_that_train(model):
    compiled = Physics(model)._mj
    assert [compiled.joint(n).name for n in range(1, compiled.njnt)] == list(model.joints)
    np.testing.assert_allclose(compiled.jnt_range[1:], list(model.joints.values()))


@each_model
def test_the_simulator_checks_crcs_and_runs_the_motors_law_in_every_step(model, domain):
    network, count = Network(loopback(), domain), len(model.joints)
    simulator = Simulator(model, network)
    physics, target = simulator.physics, simulator.physics.read().joint_pos + 0.1
    message = command_message(model, surefoot.MotorCommand(target, *np.full((2, count), 2.0)), 5)
    message["motor_cmd"]["q"][0] += 1e-6
    simulator.obey(message)
    assert (simulator.rejected, physics.data.ctrl.any()) == (1, False)
    message["crc"] = messages.crc(message)
    simulator.obey(message)
    for _ in range(5):
        before = physics.read()
        simulator.step()
        law = 2 * (target - before.joint_pos) - 2 * before.joint_vel
        np.testing.assert_allclose(physics.read().torque, law, atol=1e-4)
    network.close()


@pytest.fixture(scope="module", params=["11", "0.10.2"])
def python(request, tmp_path_factory):
    """An interpreter with that Cyclone DDS. The robots' version has no wheel after Python 3.10."""
    if request.param == "11":
        return sys.executable
    uv, folder = [sys.executable, "-m", "uv", "--quiet"], tmp_path_factory.mktemp("old")
    line = [*uv, "venv", "--no-python-downloads", "--no-project", "--python", "3.10", folder]
    if subprocess.run(line, env=os.environ | {"PYENV_VERSION": "3.10"}).returncode:
        pytest.skip("there is no Python 3.10")
    subprocess.check_call([*uv, "pip", "install", "-p", folder, "cyclonedds==0.10.2", "numpy"])
    return folder / "bin/python"


@pytest.mark.slow
@each_model
def test_a_robot_made_of_the_sdks_classes_talks_to_it(model, python, sdk, standers, domain):
    seeing = standing_policy(model, standers[model].with_name("scan.onnx"), {"height_scan": (5,)})
    pose = json.dumps(Physics(model).read().joint_pos.tolist())
    line = [python, Path(__file__).with_name("sdk_robot.py"), PACKAGES[model], str(domain)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    options = {"interface": loopback(), "domain": domain, "deadline": 30, "keyboard": False}
    with subprocess.Popen([*line, pose], env=os.environ | {"PYTHONPATH": sdk}, **pipes) as robot:
        next(each for each in robot.stdout if each == "ready\n")
        with pytest.raises(surefoot.InputError, match="needs height_scan"):  # and releases nothing
            surefoot.deploy_policy(seeing, model.name, release=True, **options)
        with pytest.raises(surefoot.InputError, match="own controller, 'normal', commands"):
            surefoot.deploy_policy(standers[model], model.name, **options)
        surefoot.deploy_policy(standers[model], model.name, release=True, **options)
        seen = json.loads(robot.communicate()[0].splitlines()[-1])
    assert seen == {"kp": [0, 60 if model is GO2 else 200, 0], "wrong": 0}
