"""From a robot's file to what the walking task needs."""

import functools

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose
from robot_files import disguised, write_urdf

import surefoot
from surefoot.sim.robots import fr3, g1, go1
from surefoot.sim.robots.reading.inference import infer
from surefoot.sim.robots.reading.opening import as_stored, examine, open_robot
from surefoot.sim.robots.reading.physical_check import stand
from surefoot.sim.robots.reading.reasons import reasons
from surefoot.sim.robots.reading.sheet import Sheet
from surefoot.sim.robots.reading.source import source_of
from surefoot.viz.portrait import standing_scene


@functools.cache
def read(robot):
    spec = robot.build()
    for key in spec.keys:
        spec.delete(key)
    return infer(source_of(spec), Sheet())


def examined(text, folder, name="robot.xml"):
    (folder / name).write_text(text)
    return examine(str(folder / name))


def assert_ready_to_walk(robot):
    """Its feet are on the floor around its centre of mass, and its mirror is a true one."""
    model, data, body = standing_scene(robot)
    spheres = data.geom_xpos[body.foot_geoms]
    assert_allclose(spheres[:, 2], body.foot_radii[0], atol=2e-3)
    middle = (spheres.min(0) + spheres.max(0)) / 2
    assert_allclose(middle[:2], data.subtree_com[body.base, :2], atol=0.01)

    def feet(pose):
        data.qpos[7:] = pose
        mujoco.mj_kinematics(model, data)
        return data.site_xpos[body.foot_sites].copy()

    pose = body.default_pose + np.random.default_rng(0).uniform(-0.3, 0.3, model.nu)
    gaps = np.linalg.norm(feet(pose)[:, None] * [1, -1, 1] - feet(pose @ body.mirror), axis=-1)
    assert gaps.min(1).max() < 0.01
    assert_allclose(
        np.abs(np.subtract(robot.foot_phases, np.take(robot.foot_phases, gaps.argmin(1)))), 0.5
    )


def test_the_go1_is_found_to_be_much_as_it_was_tuned():
    found, tuned = read(go1).robot, surefoot.Go1Walk().robot
    assert_ready_to_walk(found)
    assert (found.mirror, found.foot_phases) == (tuned.mirror, tuned.foot_phases)
    assert_allclose(found.default_pose, tuned.default_pose, atol=0.15)
    assert stand(found).found.startswith("stands")


def test_a_humanoid_walks_on_its_legs_and_holds_the_rest():
    findings = read(g1)
    assert_ready_to_walk(findings.robot)
    assert findings.sheet.feet == ("left_ankle_roll_link", "right_ankle_roll_link")
    assert findings.robot.held == tuple(range(12, 29))
    assert 0.4 < findings.sheet.joints["left_knee_joint"]["pose"] < 0.9


@pytest.mark.parametrize(("robot", "size"), [(go1, 0.75), (go1, 1.8), (g1, 0.55), (g1, 1.3)])
def test_size_names_order_and_the_sense_of_axes_change_only_what_they_must(robot, size, tmp_path):
    text, joints = disguised(robot, size)
    found, usual = examined(text, tmp_path, "robot.mjcf"), read(robot)
    assert_ready_to_walk(found.robot)
    for name, (old_name, sign) in joints.items():
        row, old = found.sheet.joints[name], usual.sheet.joints[old_name]
        assert row["pose"] == pytest.approx(sign * old["pose"], abs=0.02)
        assert row["kp"] == pytest.approx(size**4 * old["kp"], rel=0.02)
        assert (row["held"], row["pose_weight"]) == (old["held"], old["pose_weight"])
    expected = usual.robot.gait_frequency / size**0.5
    assert found.robot.gait_frequency == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("robot", "link", "turn"), [(go1, "_calf", -2.6), (g1, "ankle_pitch", 0.2)]
)
def test_a_folded_knee_or_a_pitched_sole_at_zero_changes_nothing(robot, link, turn, tmp_path):
    spec = robot.build()
    for key in spec.keys:
        spec.delete(key)
    for joint in (each for each in spec.joints if link in each.name):
        joint.parent.quat = np.cos(turn / 2), 0, np.sin(turn / 2), 0
        joint.range -= turn
    found, usual = infer(source_of(spec), Sheet()), read(robot)
    assert found.feet[0].centres.shape == usual.feet[0].centres.shape
    for name, row in found.sheet.joints.items():
        expected = usual.sheet.joints[name]["pose"] - turn * (link in name)
        assert row["pose"] == pytest.approx(expected, abs=0.03)


def test_a_vendors_urdf_is_read_and_its_missing_mesh_is_named(tmp_path):
    file = write_urdf(go1.build(), tmp_path / "dog-main")
    found = examine(str(file)).robot
    assert_ready_to_walk(found)
    assert_allclose(found.default_pose, read(go1).robot.default_pose, atol=0.05)
    assert stand(found).found.startswith("stands")

    (tmp_path / "dog-main/meshes/foot.STL").unlink()
    with pytest.raises(surefoot.InputError, match=r"dog.URDF: The link 'FR_calf' needs the mesh"):
        examine(str(file))


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("menagerie:Unitree_Go1", "a quadruped"),
        ("kbot/robot.mjcf", "a biped"),
        ("unitree_g1/scene_mjx.xml", "a biped"),
        ("unitree_g1/g1_mjx.xml", "a biped"),
    ],
)
def test_the_reference_robots_are_read(name, build, shared, monkeypatch):
    monkeypatch.setenv("MENAGERIE_ROOT", str(shared / "robots"))
    monkeypatch.chdir(shared / "robots")
    findings = examine(name)
    assert_ready_to_walk(findings.robot)
    assert {what: found for what, found, _ in reasons(findings)}["Build"] == build
    if "kbot" in name:  # whose IMU is turned by 90 degrees
        turn = standing_scene(findings.robot)[2].imu_to_base
        assert_allclose(turn, [[0, -1, 0], [1, 0, 0], [0, 0, 1]], atol=1e-4)


def changed(change, robot=go1):
    spec = robot.build()
    change(spec)
    spec.compile()
    return spec.to_xml()


def weigh_the_base(spec):
    spec.bodies[1].add_geom(size=(0.1, 0, 0))


def weaken(spec):
    spec.joint("RL_calf_joint").actfrcrange = (-2, 2)


def close_a_chain(spec):
    spec.add_equality(name="rod", name1="FR_calf", name2="trunk", objtype=mujoco.mjtObj.mjOBJ_BODY)


def slide(spec):
    spec.joint("FL_calf_joint").type = mujoco.mjtJoint.mjJNT_SLIDE


def skip_a_motor(spec):
    for joint in spec.joints[2:]:
        spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)


def scene(bodies, assets=""):
    return f"<mujoco><asset>{assets}</asset><worldbody>{bodies}</worldbody></mujoco>"


LINK = '<body name="link"><joint name="j"/>{}</body>'
REFUSED = {
    "weak": (lambda: changed(weaken), "'RL_calf_joint' is too weak to stand: it gives 2 N m"),
    "closed": (lambda: changed(close_a_chain), "equality 'rod' closes a chain"),
    "slide": (lambda: changed(slide), "'FL_calf_joint' is no hinge.*train Pick --robot"),
    "passive": (lambda: changed(skip_a_motor), "'FR_hip_joint' has no actuator"),
    "arm": (lambda: changed(weigh_the_base, fr3), "Found 0 legs.*train Pick --robot"),
    "box": (lambda: scene('<body><geom size="1"/></body>'), "no joints"),
    "massless": (
        lambda: scene(f'<body><geom size="1"/>{LINK.format("")}</body>'),
        "'link'.*Give that link a mass",
    ),
    "mesh": (
        lambda: scene(LINK.format('<geom type="mesh" mesh="a"/>'), '<mesh file="a.stl"/>'),
        "a.stl.*Put that file there",
    ),
    "crowd": (lambda: scene("<body/>" * 600), "600 bodies, and a robot may have 500"),
    "sdf": (lambda: "<sdf/>", "holds a <sdf>"),
    "xacro": (lambda: '<robot xmlns:xacro="xacro"><xacro:leg/></robot>', "cannot expand.*leg"),
    "not xml": (lambda: "solid", "cannot be read as XML"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_a_robot_that_cannot_work_is_refused_with_its_file(text, message, tmp_path):
    with pytest.raises(surefoot.InputError, match=f"robot.xml: .*{message}"):
        examined(text(), tmp_path)


def test_a_gripper_is_taken_to_be_fixed(tmp_path):
    def add_gripper(spec):
        for name in "ab":
            finger = spec.body("trunk").add_body()
            finger.add_joint(name=name, type=mujoco.mjtJoint.mjJNT_SLIDE)
            finger.add_geom(size=(0.01, 0, 0))
        spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1="a", name2="b")

    robot = examined(changed(add_gripper), tmp_path).robot
    assert_ready_to_walk(robot)
    assert len(robot.kp) == 12


def test_a_lopsided_robot_has_no_mirror_and_is_told_why(tmp_path):
    def lengthen(spec):
        spec.body("FR_calf").pos[2] = -0.26

    findings = examined(changed(lengthen), tmp_path)
    assert findings.robot.mirror is None
    assert "FR_calf_joint's place" in findings.why_mirror


@pytest.fixture
def folder(tmp_path):
    examined(changed(lambda spec: None), tmp_path)
    return tmp_path


def test_a_sheet_as_written_and_a_stored_robot_give_the_same_robot(folder):
    findings = examine(str(folder / "robot.xml"))
    assert examined(findings.sheet.as_toml(), folder, "sheet.toml").robot == findings.robot
    (folder / "robot.json").write_bytes(as_stored(findings.robot, "gone.xml"))
    assert open_robot(str(folder / "robot.json")) == (findings.robot, "gone.xml")


def test_a_sheet_corrects_what_it_names_and_the_rest_follows(folder):
    text = (
        'source = "robot.xml"\nGait-Frequency = 2\nmirror = false\n[joints.FR_hip_joint]\nKp = 70'
    )
    robot, usual = examined(text, folder, "sheet.TOML").robot, read(go1).robot
    assert (robot.gait_frequency, robot.mirror, robot.kp[0]) == (2, None, 70)
    assert robot.kd[0] / 70 == pytest.approx(usual.kd[0] / usual.kp[0], rel=1e-3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gait_frequncy = 2", "Did you mean gait_frequency"),
        ("joints.FR_hip.kp = 2", "Did you mean FR_hip_joint"),
        ("joints.FR_hip_joint.kp = 0", "kp must be above 0"),
        ("joints.FR_hip_joint.pose = 0.5", "does not mirror 'FL_hip_joint'"),
        ("joints.FR_calf_joint.pose = 0", "outside its range"),
        ('feet = ["FR_calf", "FL_calff"]', "Did you mean FL_calf"),
        ('feet = ["FR_calf", "trunk"]', "'trunk' is not at the end of a limb"),
        ("foot_phases = [0]", "one value for each of the feet"),
        ("swing_height = 0", "swing_height must be above 0"),
    ],
)
def test_a_wrong_sheet_is_refused(line, message, folder):
    with pytest.raises(surefoot.InputError, match=f"sheet.toml.*{message}"):
        examined(f'source = "robot.xml"\n{line}', folder, "sheet.toml")
