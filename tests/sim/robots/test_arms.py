"""Reading arms from their files, and the embedded ones against Menagerie's."""

import mujoco
import numpy as np
import pytest

import surefoot
from surefoot import mdp


def written(spec, folder, name="arm.xml"):
    (file := folder / name).write_text(spec if isinstance(spec, str) else spec.to_xml())
    return str(file)


def urdf(*, mimic):
    """Six joints, and two fingers that slide opposite ways. Nothing has a motor."""
    lengths, axes = (0.1, 0.05, 0.3, 0.3, 0.04, 0.06), ("0 0 1", *["0 1 0"] * 3, "1 0 0", "0 0 1")

    def link(name, size, place):
        inertia = 'ixx=".002" iyy=".002" izz=".002" ixy="0" ixz="0" iyz="0"'
        return (
            f'<link name="{name}"><inertial><mass value=".3"/><inertia {inertia}/></inertial>'
            f'<collision><origin xyz="{place}"/><geometry><box size="{size}"/></geometry>'
            "</collision></link>"
        )

    def joint(name, kind, parent, child, z, axis, limits, more=""):
        return (
            f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
            f'<origin xyz="0 0 {z}"/><axis xyz="{axis}"/><limit {limits} effort="40" velocity="2"/>'
            f"{more}</joint>"
        )

    text = link("l0", ".1 .1 .05", "0 0 .025")
    for i, (length, axis) in enumerate(zip(lengths, axes, strict=True)):
        text += link(f"l{i + 1}", ".04 .04 .04", "0 0 0")
        text += joint(
            f"j{i}", "revolute", f"l{i}", f"l{i + 1}", length, axis, 'lower="-2.6" upper="2.6"'
        )
    for name, side, limits in (
        ("a", 1, 'lower="0" upper=".045"'),
        ("b", -1, 'lower="-.045" upper="0"'),
    ):
        tie = '<mimic joint="a" multiplier="-1"/>' * (mimic and name == "b")
        text += link(name, ".02 .01 .07", f"0 {side * 0.005} .035")
        text += joint(name, "prismatic", "l6", name, 0.03, "0 1 0", limits, tie)
    return f'<robot name="arm">{text}</robot>'


@pytest.mark.parametrize(
    ("build", "file"),
    [
        (mdp.panda.build, "franka_emika_panda/mjx_single_cube.xml"),
        (mdp.so101.build, "robotstudio_so101/scene_box.xml"),
    ],
)
def test_an_embedded_arm_moves_weighs_and_grips_as_menageries_does(build, file, shared):
    arms = mdp.embedded_arm(build)[0], mdp.read_arm(str(shared / "robots" / file))[0]
    facts = []
    for arm in arms:
        model = arm.build().compile()
        data, inertia = mujoco.MjData(model), np.zeros((model.nv, model.nv))
        data.qpos[: len(arm.joints)] = np.add(arms[0].home, -0.3)
        mujoco.mj_forward(model, data)
        for dof, unit in enumerate(np.eye(model.nv)):
            mujoco.mj_mulM(model, data, inertia[dof], unit)
        own = data.xanchor, inertia, data.qfrc_bias, model.jnt_range
        facts.append((*own, model.dof_damping, arm.kp, arm.kd, arm.closed, data.site("grasp").xpos))
    np.testing.assert_allclose(arms[0].home, arms[1].home, atol=0.05)
    assert (arms[0].joints, arms[0].gripper) == (arms[1].joints, arms[1].gripper)
    for ours, theirs in zip(*facts, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=4e-3)


def test_a_cameras_mount_on_the_hand_faces_away_from_the_arm():
    arm, _ = mdp.embedded_arm(mdp.so101.build)
    model = arm.build().compile()
    data = mujoco.MjData(model)
    data.qpos[:5] = arm.home
    mujoco.mj_kinematics(model, data)
    mount = data.body("hand").xpos + data.body("hand").xmat.reshape(3, 3) @ (0, 0.06, -0.04)
    assert mount[0] > data.site("grasp").xpos[0]


def test_a_tendon_that_drives_both_fingers_becomes_a_servo_on_one(shared):
    arm, _ = mdp.read_arm(str(shared / "robots/franka_emika_panda/scene.xml"))
    assert (arm.gripper, arm.opened, arm.closed) == (("finger_joint1",), (0.04,), (0.0,))
    assert (arm.kp[-1], arm.kd[-1], arm.passive_pose) == (100, 10, (("finger_joint2", (0.04,)),))


@pytest.mark.parametrize("mimic", [True, False])
def test_a_urdf_gets_servos_a_gripper_and_a_home_above_its_area(mimic, tmp_path):
    arm, _ = mdp.read_arm(written(urdf(mimic=mimic), tmp_path, "arm.urdf"))
    assert arm.gripper == (("a",) if mimic else ("a", "b"))
    assert arm.opened == pytest.approx((0.04, -0.04)[: len(arm.gripper)], abs=1e-3)
    assert not any(arm.closed)
    assert "had no servo's gains" in arm.guesses[0]
    model = arm.build().compile()
    hand = mdp.Chain(model, arm.joints, "grasp")(np.array(arm.home))
    middle = np.reshape(arm.area, (2, 2)).mean(1)
    np.testing.assert_allclose(hand.position, [*middle, arm.heights[1]], atol=0.005)
    assert hand.frame[2, 2] < -0.99
    assert middle[0] > 0.3


def test_a_run_keeps_all_of_its_arm_and_needs_the_file_no_more(tmp_path):
    spec = mdp.so101.build()
    (tmp_path / "lid.obj").write_text(
        "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 2 3 4\nf 3 1 4\n"
    )
    text = spec.to_xml().replace("<worldbody>", '<asset><mesh file="lid.obj"/></asset><worldbody>')
    text = text.replace(
        '<body name="base">', '<body name="base" pos="1 2 .7"><geom type="mesh" mesh="lid"/>'
    )
    arm, kept = mdp.read_arm(written(text, tmp_path))
    for file in tmp_path.iterdir():
        file.unlink()
    (copy := tmp_path / kept.name).write_bytes(kept.content)
    again, _ = mdp.read_arm(str(copy))
    assert repr(again) == repr(arm)
    model = again.build().compile()
    assert (model.nmeshface, model.body("base").pos.tolist()) == (4, [0, 0, 0])

    copy.write_bytes(kept.content[:-99])
    with pytest.raises(surefoot.InputError, match="is not a run's arm"):
        mdp.read_arm(str(copy))


def test_a_jaw_that_is_not_named_as_one_must_be_pointed_out(tmp_path):
    file = written(
        mdp.so101.build().to_xml().replace('"gripper"', '"m6"').replace('"jaw"', '"l6"'), tmp_path
    )
    with pytest.raises(surefoot.InputError, match=r"no gripper.*'m6'.*--task.gripper"):
        mdp.read_arm(file)
    with pytest.raises(surefoot.InputError, match="Unknown joint with a motor, 'm7'"):
        mdp.read_arm(file, ("m7",))
    assert mdp.read_arm(file, ("m6",))[0].opened == mdp.embedded_arm(mdp.so101.build)[0].opened


@pytest.mark.parametrize(
    ("build", "gripper", "message"),
    [
        (mdp.fr3.build, (), "This arm has no gripper: its last joint, 'fr3_joint7'"),
        (mdp.fr3.build, ("fr3_joint7",), "no two jaws"),
        (mdp.go1.build, (), "has a free joint"),
        (mdp.so101.build, ("elbow_flex",), "These do not fit that: elbow_flex"),
        (lambda: "<mujoco/>", (), "no joints"),
    ],
)
def test_what_is_no_arm_with_a_gripper_is_refused(build, gripper, message, tmp_path):
    with pytest.raises(surefoot.InputError, match=message):
        mdp.read_arm(written(build(), tmp_path), gripper)
