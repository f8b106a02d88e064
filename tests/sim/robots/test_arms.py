"""Reading arms from their files, and the embedded ones against Menagerie's."""

import re

import mujoco
import numpy as np
import pytest
from robot_files import arm_urdf

import surefoot
from surefoot import mdp


def written(spec, folder, name="arm.xml"):
    (file := folder / name).write_text(spec if isinstance(spec, str) else spec.to_xml())
    return str(file)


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
    arm, _ = mdp.read_arm(written(arm_urdf(mimic=mimic), tmp_path, "arm.urdf"))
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


def scene_of(edit, tmp_path):
    text = edit(mdp.panda.build().to_xml())
    return surefoot.Pick(robot_file=written(text, tmp_path))


BASE = '<body name="link0">'


def around_the_base(opening, closing):
    return lambda t: t.replace(BASE, opening + BASE).replace(
        "</worldbody>", f"{closing}</worldbody>"
    )


def with_header(header):
    return lambda text: text.replace("<worldbody>", f"{header}<worldbody>")


@pytest.mark.parametrize(
    "edit",
    [
        around_the_base('<frame pos=".5 .2 .3">', "</frame>"),
        around_the_base(
            '<body pos="1 0 .7"><geom size=".5"/><frame pos="-.4 0 .1">', "</frame></body>"
        ),
        with_header('<default><geom condim="1" margin=".01"/><camera mode="track"/></default>'),
        with_header('<default><general forcelimited="false"/><joint frictionloss="0"/></default>'),
        with_header('<option wind="9 0 0" density="1"><flag contact="disable"/></option>'),
        with_header('<asset><material name="tiles"/></asset>'),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    ],
    ids=["frame", "table", "geom default", "motor default", "options", "unused asset", "Windows"],
)
def test_what_surrounds_an_arm_in_its_file_changes_nothing(edit, tmp_path):
    task, plain = scene_of(edit, tmp_path), surefoot.PandaPick()
    np.testing.assert_allclose(
        task.arm.area + task.arm.home, plain.arm.area + plain.arm.home, atol=0.01
    )
    ours, usual = task.model, plain.model
    for name in ("box", "floor"):
        assert (ours.geom(name).condim, ours.geom(name).margin) == (3, 0)
    assert ours.ngeom == usual.ngeom
    assert (ours.opt.disableflags, ours.opt.density) == (usual.opt.disableflags, 0)
    assert ours.actuator_forcelimited.all()
    assert not ours.cam_mode.any()


def test_a_servo_is_read_through_its_gear_and_from_all_of_its_actuators(tmp_path):
    servos = (
        '<position joint="joint1" kp="100" gear="2" armature=".2" damping="3" forcerange="-7 5" '
        'ctrlrange="-2 4"/><velocity joint="joint1" kv="30"/>'
    )
    task = scene_of(lambda text: re.sub(r'<general name="joint1".*?/>', servos, text), tmp_path)
    joint, motor = task.model.joint("joint1"), task.model.actuator("joint1")
    assert (task.arm.kp[0], task.arm.kd[0]) == (400, 30)
    assert (joint.armature[0], joint.damping[0]) == pytest.approx((0.1 + 0.8, 40 + 12))
    assert (motor.forcerange.tolist(), joint.range.tolist()) == ([-14, 10], [-1, 2])


def test_a_round_fingertip_counts_with_its_radius(tmp_path):
    spec = mdp.panda.build()
    for side in ("left", "right"):
        spec.body(f"{side}_finger").add_geom(size=(0.012, 0, 0), pos=(0, 0.012, 0.06), density=0)
    arm, _ = mdp.read_arm(written(spec, tmp_path))
    assert arm.build().compile().site("grasp").pos[2] + arm.fingertip == pytest.approx(
        0.107 + 0.0584 + 0.072, abs=1e-4
    )


def test_a_mesh_that_a_urdf_lost_is_named(tmp_path):
    for size, is_refused in ((".1 .1 .05", False), (".02 .01 .07", True)):
        text = arm_urdf(mimic=True).replace(f'<box size="{size}"/>', '<mesh filename="gone.stl"/>')
        file = written(text, tmp_path, f"{is_refused}.urdf")
        if is_refused:
            with pytest.raises(surefoot.InputError, match=r"no two jaws.*gone\.stl"):
                mdp.read_arm(file)
        else:
            assert "gone.stl" in mdp.read_arm(file)[0].guesses[0]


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
    with pytest.raises(surefoot.InputError, match="names 'm7', which is not among"):
        mdp.read_arm(file, ("m7",))
    assert mdp.read_arm(file, ("m6",))[0].opened == mdp.embedded_arm(mdp.so101.build)[0].opened


def with_a_loose_tendon():
    spec = mdp.panda.build()
    spec.delete(spec.equalities[0])
    tendon = spec.add_tendon(name="both")
    for number in (1, 2):
        tendon.wrap_joint(f"finger_joint{number}", 0.5)
    spec.actuators[-1].trntype, spec.actuators[-1].target = mujoco.mjtTrn.mjTRN_TENDON, "both"
    return spec


@pytest.mark.parametrize(
    ("build", "gripper", "message"),
    [
        (mdp.fr3.build, (), "This arm has no gripper: its last joint, 'fr3_joint7'"),
        (mdp.fr3.build, ("fr3_joint7",), "no two jaws"),
        (mdp.go1.build, (), "has a free joint"),
        (mdp.so101.build, ("elbow_flex",), "These do not fit that: elbow_flex"),
        (lambda: mdp.so101.build().to_xml().replace('"wrist"', '"box"'), (), "body named 'box'"),
        (with_a_loose_tendon, (), "several joints that are free to differ"),
        (lambda: "<mujoco/>", (), "no joints"),
    ],
)
def test_what_is_no_arm_with_a_gripper_is_refused(build, gripper, message, tmp_path):
    with pytest.raises(surefoot.InputError, match=message):
        mdp.read_arm(written(build(), tmp_path), gripper)
