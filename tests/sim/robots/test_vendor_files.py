"""Files as their makers ship them: with placeholders, dummy links, other axes and closed chains."""

import re
import tomllib

import mujoco
import numpy as np
import pytest
import tomli_w
import trimesh
from numpy.testing import assert_allclose
from small_robots import BOX_SOLE, WHEEL, biped, five_bar_quadruped, link, quadruped

import surefoot
from surefoot.sim.robots.reading.opening import examine
from surefoot.sim.robots.reading.reasons import reasons
from surefoot.viz.portrait import standing_scene

AXES = "xx", "yy", "zz", "xy", "xz", "yz"


@pytest.fixture
def read(tmp_path):
    def read(text, name="robot.urdf"):
        (tmp_path / name).write_text(text)
        return examine(str(tmp_path / name))

    return read


def said(findings):
    return "\n".join(map(" ".join, reasons(findings)))


def sole_of(findings):
    return np.ptp(findings.feet[0].centres, axis=0)[:2]


def assert_stands_level(robot):
    _, data, body = standing_scene(robot)
    assert_allclose(data.geom_xpos[body.foot_geoms, 2], body.foot_radii[0], atol=2e-3)
    assert not robot.failed_checks


@pytest.mark.parametrize("effort", ["1000", "1e9", "0"])
def test_a_placeholder_torque_is_replaced_and_said_to_be_a_guess(effort, read):
    found = read(quadruped(effort=effort))
    assert 3 < found.sheet.joints["lf_knee"]["torque_limit"] < 12
    assert found.sheet.joints["lf_knee"]["armature"] < 0.01
    assert re.search("Torque limits .* GUESSED for lf_roll", said(found))
    assert "had no credible torque limit" in found.robot.guesses[0]
    assert read(quadruped()).robot.guesses == ()


def test_values_that_were_left_alone_follow_a_corrected_one(read):
    found = read(quadruped(effort=1000))
    table = tomllib.loads(found.sheet.as_toml())
    table["joints"]["lf_knee"]["torque_limit"] = 2.0
    corrected = read(tomli_w.dumps(table), "sheet.toml")
    knee = corrected.sheet.joints["lf_knee"]
    assert (knee["armature"], knee["kp"]) == (0.0006, 5)
    assert 2 not in corrected.robot.guessed_limits
    assert corrected.sheet.joints["rf_knee"]["kp"] == found.sheet.joints["rf_knee"]["kp"]
    assert abs(knee["pose"]) < abs(found.sheet.joints["lf_knee"]["pose"])  # to spare that knee

    del table["written"]  # as in a sheet of format 1, in which every value stands
    kept = read(tomli_w.dumps(table), "sheet.toml").sheet.joints["lf_knee"]
    assert kept == found.sheet.joints["lf_knee"] | {"torque_limit": 2}


def test_a_sheet_of_the_first_release_keeps_its_meaning(read):
    finger = '<joint name="finger" type="continuous"><parent link="trunk"/><child link="f"/>'
    read(biped(extra=f'{link("f", 0.01)}{finger}<mimic joint="l_roll" multiplier="0"/></joint>'))
    lines = 'format_version = 1\nsource = "robot.urdf"\nlowest_height = 0.7\njoints.finger.kp = 1'
    robot = read(lines, "sheet.toml").robot
    assert (robot.lowest_height, robot.least_upright, robot.gait_scale) == (0.7, 0.6, 1)


def test_a_bipeds_shin_is_no_sole(read):
    shin = '<collision><origin xyz="0 0 -0.08"/><geometry><cylinder radius="0.01" length="0.16"/>'
    text = re.sub(r'<link name="._foot">.*?</joint>', "", biped())
    text = re.sub(r'(name="._shin">.*?</inertial>)', rf"\1{shin}</geometry></collision>", text)
    assert read(text).feet[0].level is None


def test_a_sprawling_robot_that_is_wider_than_long_is_not_turned(read):
    text = quadruped().replace('axis xyz="1 0 0"', 'axis xyz="0 0 1"').replace("0.17 ", "0.05 ")
    text = text.replace('axis xyz="0 1 0"', 'axis xyz="1 0 0"').replace(
        '"-2.5" upper="0"', '"-1" upper="1"'
    )
    for side, y in ("l", 0.1), ("r", -0.1):
        text = re.sub(rf'(name="{side}._knee".*?<origin xyz=)"0 0 -0.16"', rf'\1"0 {y} 0.02"', text)
    found = read(text)
    assert (found.sheet.forward, found.sheet.up, len(found.feet)) == ("x", "z", 4)


def test_a_visual_of_no_size_is_ignored(read):
    empty = '<link name="d"><visual><geometry><box size="0 0 0"/></geometry></visual></link>'
    fixed = '<joint name="m" type="fixed"><parent link="trunk"/><child link="d"/></joint>'
    assert_stands_level(read(quadruped(extra=empty + fixed)).robot)


def test_legs_that_a_tendon_ties_are_refused(read):
    spec = as_mjcf(quadruped())
    tendon = spec.add_tendon(name="belt")
    for joint in "lf_pitch", "lf_knee":
        tendon.wrap_joint(joint, 1)
    spec.add_equality(name="tie", type=mujoco.mjtEq.mjEQ_TENDON, name1="belt")
    with pytest.raises(surefoot.InputError, match="'tie' is on a tendon"):
        read(spec.to_xml(), "robot.xml")


def test_a_missing_end_of_a_range_is_zero(read):
    found = read(quadruped().replace('lower="-2.5" upper="0"', 'lower="-2.5"'))
    assert found.robot.build().joint("lf_knee").range.tolist() == [-2.5, 0]


def test_dummy_links_are_accepted_and_a_heavy_one_is_named(read):
    def with_sensor(mass):
        sensor = link("imu", mass, inertia=" ".join(f'i{a}="1e-6"' for a in AXES))
        fixed = '<joint name="m" type="fixed"><parent link="trunk"/><child link="imu"/></joint>'
        return read(quadruped(extra=sensor + fixed))

    assert "impossible" not in said(with_sensor(1e-6))
    assert "imu had an impossible inertia" in said(with_sensor(0.5))
    massless = re.sub(r'<link name="(.._hip)">.*?</link>', r'<link name="\1"/>', quadruped())
    assert_stands_level(read(massless).robot)


def trunk_inertia(xx, yy, zz):
    moments = f'ixx="{xx}" iyy="{yy}" izz="{zz}" ixy="0" ixz="0" iyz="0"'
    return quadruped().replace(link("trunk", 2.5), link("trunk", 2.5, inertia=moments))


def test_moments_that_no_body_has_are_replaced_but_a_rounding_error_is_not(read):
    wrong, rounded = read(trunk_inertia(0.1, 0.1, 0.3)), read(trunk_inertia(0.001, 0.05, 0.0515))
    assert "trunk had an impossible inertia" in wrong.robot.guesses[0]
    assert wrong.skeleton.model.body("trunk").inertia.max() < 0.01
    assert rounded.robot.guesses == ()
    moments = sorted(rounded.skeleton.model.body("trunk").inertia)
    assert moments == pytest.approx([0.001, 0.05, 0.051], rel=1e-3)


def test_an_inertia_far_too_large_is_kept_and_named(read):
    found = read(trunk_inertia(10, 10, 10))
    assert found.skeleton.model.body("trunk").inertia.tolist() == [10] * 3
    assert "Inertia DOUBTFUL the inertia of trunk" in said(found)
    assert "trunk is too large" in found.robot.guesses[0]


def under_a_root(text, yaw):
    joint = f'<parent link="root"/><child link="trunk"/><origin rpy="0 0 {yaw}"/>'
    return text.replace(
        "</robot>", f'<link name="root"/><joint name="j" type="fixed">{joint}</joint></robot>'
    )


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        (quadruped().replace('lower="-2.5" upper="0"', 'lower="-150" upper="0"'), "in degrees"),
        (quadruped().replace(link("trunk", 2.5), link("trunk", 0.001)), "base weighs only 1 g"),
        (under_a_root(quadruped(), 0.5), "knees' axes are 29 degrees"),
    ],
    ids=["degrees", "mass", "skew"],
)
def test_what_is_unlikely_is_named(text, doubt, read):
    found = read(text)
    assert re.search(f"DOUBTFUL .*{doubt}", said(found))
    assert doubt in found.robot.guesses[0]


@pytest.mark.parametrize("ends", ['lower="0" upper="-2.5"', 'lower="-150" upper="-30"'])
def test_an_impossible_range_is_refused(ends, read):
    with pytest.raises(surefoot.InputError, match=r"range of 'lf_knee' .* lower end first, in rad"):
        read(quadruped().replace('lower="-2.5" upper="0"', ends))


def test_a_foot_in_millimetres_is_refused(read):
    with pytest.raises(surefoot.InputError, match=r"'l_foot' reaches .* a scale of 0.001"):
        read(biped(foot=BOX_SOLE.replace("0.18 0.08 0.02", "180 80 20")))


def test_a_biped_whose_knees_and_toes_point_backward_faces_backward(read):
    with_toes = biped(foot=BOX_SOLE.replace("0 0 -0.03", "0.04 0 -0.03"))
    assert read(under_a_root(with_toes, np.pi)).sheet.forward == "-x"
    like_a_bird = with_toes.replace('lower="0" upper="2.5"', 'lower="-2.5" upper="0"')
    assert read(like_a_bird).sheet.forward == "x"


def test_a_hexapod_that_faces_sideways_keeps_its_six_legs(read, shared):
    folder = shared / "robots/phantomx"
    text = (folder / "urdf/phantomx.urdf").read_text()
    text = re.sub(r'filename="[^"]*meshes/', f'filename="{folder}/meshes/', text)
    found = read(
        under_a_root(text, np.pi / 2).replace('child link="trunk"', 'child link="base_link"')
    )
    assert (len(found.feet), found.sheet.forward) == (6, "y")


def test_a_biped_with_toes_stands_on_its_soles(read):
    shape = BOX_SOLE.replace("0.18", "0.05").replace("0 0 -0.03", "0.025 0 0")
    toes = "".join(
        f'{link(f"{side}_toe", 0.02, shape=shape)}<joint name="{side}_curl" type="revolute">'
        f'<parent link="{side}_foot"/><child link="{side}_toe"/><origin xyz="0.09 0 -0.03"/>'
        '<axis xyz="0 1 0"/><limit lower="-0.5" upper="0.5" effort="2"/></joint>'
        for side in "lr"
    )
    found = read(biped(extra=toes))
    assert_allclose(sole_of(found), [0.18, 0.08], atol=1e-3)
    assert "Held l_curl, r_curl" in said(found)


def test_a_sheets_values_follow_a_corrected_file(read):
    sheet = read(quadruped(effort=9)).sheet.as_toml()
    read(quadruped(effort=7))
    assert read(sheet, "sheet.toml").sheet.joints["lf_knee"]["torque_limit"] == 7


def test_the_hips_follow_knees_that_the_sheet_bends_the_other_way(read):
    read(quadruped().replace('lower="-2.5" upper="0"', 'lower="-2.5" upper="2.5"'))
    knees = "".join(f"joints.{leg}_knee.pose = 1.4\n" for leg in ("lf", "rf", "lh", "rh"))
    found = read(f'source = "robot.urdf"\n{knees}', "sheet.toml")
    assert found.sheet.joints["lf_pitch"]["pose"] == pytest.approx(-0.7, abs=0.1)
    assert not found.robot.failed_checks


def test_feet_are_kept_further_apart_than_they_are_broad(read):
    usual, broad = read(biped()), read(biped(foot=BOX_SOLE.replace("0.08", "0.13")))
    assert usual.robot.foot_gap < 0.13
    assert broad.robot.foot_gap > 0.14  # which is the distance between its hips
    assert broad.robot.failed_checks == ()
    (failure,) = read(biped(foot=BOX_SOLE.replace("0.08", "0.2"))).robot.failed_checks
    assert "its feet OVERLAP" in failure


@pytest.mark.parametrize("kind", ["dae", "dae in mm", "stl_ascii", "stl", "obj", "visual"])
def test_a_sole_is_read_from_any_mesh_or_from_the_visual(kind, read, tmp_path):
    shape = BOX_SOLE.replace("collision", "visual")
    if kind != "visual":
        form, size = kind.split()[0], 1000 if "mm" in kind else 1
        file = tmp_path / f"sole.{form[:3].upper()}"
        trimesh.creation.box(size * np.array([0.18, 0.08, 0.02])).export(file, file_type=form)
        if size > 1:
            text = file.read_text().replace("<asset>", '<asset><unit name="mm" meter="0.001"/>', 1)
            file.write_text(text)
        shape = re.sub("<box.*?>", f'<mesh filename="package://robot/{file.name}"/>', BOX_SOLE)
    assert_allclose(sole_of(read(biped(foot=shape))), [0.18, 0.08], atol=1e-3)


def test_a_sole_is_never_made_from_a_sensors_frame(read):
    lost = re.sub("<box.*?>", '<mesh filename="sole.dae"/>', BOX_SOLE)
    frame = '<link name="s"/><joint name="t" type="fixed"><parent link="l_foot"/><child link="s"/>'
    with pytest.raises(surefoot.InputError, match=r"'l_foot' needs the mesh sole\.dae"):
        read(biped(foot=lost, extra=f'{frame}<origin xyz="0.06 0.01 -0.01"/></joint>'))


def test_a_sole_that_stands_on_end_at_zero_is_still_flat(read):
    tilted = BOX_SOLE.replace('rpy="0 0 0"', 'rpy="0 1.3 0"')
    found = read(biped(foot=tilted, ankle='lower="-2.3" upper="-0.5"'))
    assert "a sole of 18 by 8 cm" in said(found)
    assert_stands_level(found.robot)


def test_xacro_is_expanded_with_its_package_and_no_ros(read, tmp_path):
    (tmp_path / "package.xml").write_text("<package><name>dog_description</name></package>")
    head = '<robot xmlns:xacro="http://www.ros.org/wiki/xacro"'
    (tmp_path / "limits.xacro").write_text(f'{head}><xacro:property name="t" value="4"/></robot>')
    include = '<xacro:include filename="$(find dog_description)/limits.xacro"/>'
    text = quadruped(effort="${2 * t}").replace('<robot name="r">', f'{head} name="r">{include}')
    assert read(text, "dog.urdf.xacro").robot == read(quadruped(effort=8)).robot
    with pytest.raises(surefoot.InputError, match="the package other is in no folder above"):
        read(text.replace("dog_description", "other"), "dog.xacro")


@pytest.mark.parametrize("build", [quadruped, biped])
@pytest.mark.parametrize(
    ("turn", "axes"),
    [
        ("0 0 1.5708", ("y", "z")),
        ("0 0 -1.5708", ("-y", "z")),
        ("-1.5708 -1.5708 0", ("z", "y")),
        ("1.5708 0 0", ("x", "-y")),
        ("3.1416 0 0", ("x", "-z")),
    ],
)
def test_a_robot_is_turned_upright_and_forward_and_told_so(build, turn, axes, read):
    mount = '<link name="root"/><joint name="mount" type="fixed"><parent link="root"/>'
    found = read(build(extra=f'{mount}<child link="trunk"/><origin rpy="{turn}"/></joint>'))
    assert (found.sheet.forward, found.sheet.up) == axes
    assert "its {} axis points forward, and {} up".format(*axes) in said(found)
    assert_allclose(found.robot.default_pose, read(build()).robot.default_pose, atol=1e-3)
    assert_allclose(standing_scene(found.robot)[2].imu_to_base, found.robot.file_to_base, atol=1e-5)


def test_slow_servos_get_a_gait_that_they_can_follow_and_a_sheet_is_told_if_it_asks_more(read):
    slow, usual = read(quadruped(speed=1.5)), read(quadruped(), "usual.urdf")
    assert slow.robot.command_limits[0] < usual.robot.command_limits[0] / 3
    assert not slow.robot.failed_checks
    lines = "gait_frequency = 3\ncommand_limits = [1, 0.5, 1]"
    (failure,) = read(f'source = "robot.urdf"\n{lines}', "sheet.toml").robot.failed_checks
    assert re.search(r"NEEDS \d+% .* lower gait_frequency.* joints\.\w+\.speed_limit", failure)


@pytest.mark.parametrize("build", [quadruped, biped])
def test_soft_gains_in_a_sheet_are_named_before_training(build, read, tmp_path):
    names = read(build()).sheet.joints
    read('source = "robot.urdf"\n' + "\n".join(f"joints.{n}.kp = 0.3" for n in names), "soft.toml")
    warnings = surefoot.Walk(robot_file=str(tmp_path / "soft.toml")).find_warnings()
    assert re.search(r"TOO SOFT: (\w+) gives way.* raise joints\.\1\.kp", "".join(warnings))


def as_mjcf(text):
    return mujoco.MjSpec.from_string(
        text.replace("</robot>", '<mujoco><compiler fusestatic="false"/></mujoco></robot>')
    )


def test_a_heavy_rotor_gets_a_gait_below_its_servos_frequency(read):
    spec = as_mjcf(quadruped())
    for joint in spec.joints:
        joint.armature = 0.4
    robot = read(spec.to_xml(), "robot.xml").robot
    assert robot.gait_frequency < np.sqrt(min(robot.kp) / 0.4) / (2 * np.pi)
    assert not robot.failed_checks


def test_a_base_of_slides_and_a_ball_is_free_and_unnamed_feet_fit_in_a_sheet(read):
    spec = as_mjcf(quadruped())
    for axis in np.eye(3):
        spec.body("trunk").add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)
    spec.body("trunk").add_joint(type=mujoco.mjtJoint.mjJNT_BALL)
    found = read(re.sub(r'name=".._shin" ', "", spec.to_xml()), "robot.xml")
    assert_stands_level(found.robot)
    assert read(found.sheet.as_toml(), "sheet.toml").robot == found.robot


def test_an_arm_whose_range_lacks_zero_is_held_within_it(read):
    arm = '<joint name="j" type="revolute"><parent link="trunk"/><child link="arm"/>'
    limit = '<limit lower="0.6" upper="2" effort="5"/></joint>'
    found = read(quadruped(extra=link("arm", 0.2) + arm + limit))
    assert found.robot.mirror
    assert found.sheet.joints["j"]["pose"] == 0.7


def test_a_mimic_joint_follows_and_has_no_motor(read):
    robot = read(quadruped(knee='<mimic joint="{leg}_pitch" multiplier="-2"/>')).robot
    assert_stands_level(robot)
    assert len(robot.motor_names()) == 8
    assert dict(robot.passive_pose)["lf_knee"][0] == pytest.approx(-2 * robot.default_pose[1])


def test_a_closed_chain_stays_closed_in_its_pose_and_stands(read):
    robot = read(five_bar_quadruped(), "robot.xml").robot
    assert_stands_level(robot)
    data = standing_scene(robot)[1]
    assert (len(robot.kp), len(robot.passive_pose), data.ne) == (8, 8, 12)
    assert_allclose(data.efc_pos[:12], 0, atol=1e-4)


def test_only_a_round_link_that_turns_freely_is_a_wheel(read):
    found = read(biped(foot=WHEEL, ankle=""))
    assert (found.robot.wheels, found.feet[0].radius) == ((3, 7), pytest.approx(0.06))
    assert read(biped(ankle="")).robot.wheels == ()
    assert read(biped(foot=WHEEL)).robot.wheels == ()


@pytest.mark.parametrize(
    ("file", "legs", "wheels", "guessed"),
    [
        ("unitree_go2/go2_description.urdf", 4, 0, 12),
        ("unitree_go2w/go2w_description/urdf/go2w_description.urdf", 4, 4, 16),
        ("unitree_b2/b2_description.urdf", 4, 0, 12),
        ("unitree_h1/h1.urdf", 2, 0, 19),
        ("anymal_c/anymal_c.urdf", 4, 0, 12),
        ("phantomx/urdf/phantomx.urdf", 6, 0, 18),
    ],
)
def test_the_makers_own_files_are_read(file, legs, wheels, guessed, shared):
    robot = examine(str(shared / "robots" / file)).robot
    assert (len(robot.feet), len(robot.wheels), len(robot.guessed_rotors)) == (
        legs,
        wheels,
        guessed,
    )
    assert robot.mirror
    assert_stands_level(robot)
