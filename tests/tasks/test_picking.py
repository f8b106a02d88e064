"""Picking: the controller's arithmetic, the task's episodes, and whole runs."""

import dataclasses
import json
import pickle

import jax
import mujoco
import numpy as np
import onnxruntime
import pytest
from robot_files import arm_urdf
from support import SMALL

import surefoot
from surefoot import mdp
from surefoot.deploy.export import to_model
from surefoot.tasks.manipulation.controller import quarter_turn

BENT = """
<mujoco><worldbody><body pos="0 0 .3" euler="0 10 0">
  <joint name="a" axis="0 0 1" ref="20"/><geom size=".05" pos=".1 0 0"/>
  <body pos=".2 0 .1" gravcomp=".5">
    <joint name="b" type="slide" axis="1 0 1"/><joint name="c" axis="0 1 0" pos=".05 0 0"/>
    <geom size=".04" pos="0 .1 0"/>
    <body pos="0 0 .2"><geom size=".03"/><site name="tip" pos=".1 0 0" euler="30 0 50"/></body>
  </body>
</body></worldbody></mujoco>
"""


def test_a_chain_has_mujocos_pose_jacobian_and_weight():
    model = mujoco.MjModel.from_xml_string(BENT)
    data, jacobian = mujoco.MjData(model), np.zeros((6, 3))
    data.qpos[:] = 1.1, -0.2, 2.3
    mujoco.mj_forward(model, data)
    mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], 0)
    pose = jax.jit(mdp.Chain(model, ("a", "b", "c"), "tip"))(data.qpos)
    weight = data.qfrc_bias - data.qfrc_gravcomp
    expected = data.site_xpos[0], data.site_xmat[0].reshape(3, 3), jacobian.T, weight
    for ours, theirs in zip(pose, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_boxs_turn_is_the_same_on_every_face():
    c, s = np.cos(0.2), np.sin(0.2)
    axes = np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]])
    for order, signs in (([0, 1, 2], 1), ([1, 0, 2], [-1, 1, 1]), ([2, 0, 1], [1, -1, -1])):
        turned = axes[order] * np.reshape(signs, (-1, 1))
        np.testing.assert_allclose(quarter_turn(turned), [np.cos(0.8), np.sin(0.8)], atol=1e-6)


@dataclasses.dataclass
class Script:
    """Picks by the actor's own terms, with no learning: down to the box, close, then the goal."""

    env: object
    memory_size = 0
    groups = ("actor",)

    def __call__(self, observation):
        jnp, sizes = jax.numpy, self.env.actor_terms
        parts = jnp.split(observation["actor"], np.cumsum(list(sizes.values()))[:-1], axis=-1)
        seen = dict(zip(sizes, parts, strict=True))
        box, down, (cosine, sine) = seen["to_box"][:3], seen["down"], seen["box_turn"]
        turn, aside = jnp.arctan2(sine, cosine) / 4, jnp.linalg.norm(box - (box @ down) * down)
        above = jnp.clip(3 * aside - 0.03 + 0.2 * jnp.abs(turn), 0, 0.07)
        closure = seen["closure"][1]
        closes = jnp.linalg.norm(box) < 0.012 + 0.03 * closure
        way = jnp.where(closure > 0.95, seen["box_to_goal"][:3], box - above * down)
        rest = jnp.stack([3 * turn * ~closes, jnp.where(closes, 1.0, -1.0)])
        return jnp.clip(jnp.concatenate([3 * way / self.env.actions.scale[0], rest]), -1, 1)


def play(env, act):
    def step(carry, _):
        state, transition = env.step(carry[0], jax.vmap(act)(carry[1]), restart=False)
        world = state.episodes.world
        return (state, transition.observation), (
            transition.endings["success"],
            world.qpos,
            world.qvel,
        )

    def episodes():
        start = env.reset(jax.random.key(0))
        return start[0].episodes.world, jax.lax.scan(step, start, length=150)[1]

    return jax.device_get(jax.jit(episodes)())


def test_a_script_picks_boxes_of_every_kind_and_succeeds_only_after_holding():
    env = surefoot.load("PandaPick", worlds=12, physics="native")
    first, (success, qpos, qvel) = play(env, Script(env))
    assert success.any(0).all()
    is_there = np.linalg.norm(qpos[..., -7:-4] - first.memory["goal"], axis=-1) < 0.03
    for world, step in enumerate(success.argmax(0)):
        assert is_there[step - 25 : step + 1, world].tolist() == [False] + [True] * 25
    assert np.abs(qvel[..., :7]).max() < 2.175  # the real arm's lowest limit
    for name in ("geom_size", "geom_friction", "body_mass", "actuator_gainprm"):
        assert np.ptp(first.parameters[name], axis=0).any(), name
    assert np.ptp(first.memory["latency"]) > 0.01


@pytest.mark.parametrize("name", ["PandaPick", "So101Pick"])
def test_whatever_the_actions_targets_move_slowly_within_limits_and_above_the_floor(name):
    task = getattr(surefoot, name)()
    actions = np.random.default_rng(0).choice([-1.0, 1.0], (10, 32, 5)).repeat(30, axis=0)

    def step(memory, action):
        memory = task.next_controller_memory(memory, action)
        pose = memory["pose"] + np.array(task.arm.home)
        return memory, (task.controller_commands(memory)[:-1], task.chain(pose).position[2])

    def episode(actions):
        return jax.lax.scan(step, task.initial_controller_memory(), actions)[1]

    targets, heights = jax.jit(jax.vmap(episode, 1))(np.float32(actions))
    low, high = task.robot_joints.joint_limits[: targets.shape[2]].T
    assert ((targets >= np.float32(low)) & (targets <= np.float32(high))).all()
    assert np.abs(np.diff(targets, axis=1)).max() == pytest.approx(1.4 * 0.04, rel=0.05)
    assert task.arm.fingertip - 0.003 < heights.min() < task.arm.fingertip + 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("PandaPick", "franka_emika_panda/mjx_single_cube.xml"),
        ("So101Pick", "robotstudio_so101/scene_box.xml"),
    ],
)
def test_the_exported_controller_picks_on_the_arms_own_file(name, file, shared):
    env = surefoot.load(name, worlds=1, physics="native")
    session = onnxruntime.InferenceSession(to_model(env, Script(env), {}).SerializeToString())
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    model = mujoco.MjModel.from_xml_path(str(shared / "robots" / file))
    assert about["joint_names"] == [model.joint(j).name for j in model.actuator_trnid[:, 0]]
    np.testing.assert_allclose([about["kp"], about["kd"]], -model.actuator_biasprm[:, 1:3].T)

    data, goal = mujoco.MjData(model), np.mean(about["goal_bounds"], axis=0)
    data.qpos[: model.nu] = about["default_pose"]
    data.qpos[-7:-5] = goal[:2] + 0.02
    memory = np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)
    for _ in range(150):
        read = {"joint_pos": data.qpos[: model.nu], "goal_pos": goal}
        read |= {"object_pos": data.qpos[-7:-4], "object_quat": -data.qpos[-4:]}
        feed = {key: np.float32(value)[None] for key, value in read.items()} | {"memory": memory}
        (data.ctrl[:],), memory = session.run(["joint_target", "next_memory"], feed)
        mujoco.mj_step(model, data, 8)
    assert np.linalg.norm(data.qpos[-7:-4] - goal) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("mimic", [True, False])
def test_an_arm_from_a_urdf_picks_with_the_servos_that_were_guessed(mimic, tmp_path):
    (file := tmp_path / "arm.urdf").write_text(arm_urdf(mimic=mimic))
    with pytest.warns(UserWarning, match="had no servo's gains|gripper a"):
        env = surefoot.load(surefoot.Pick(robot_file=str(file)), worlds=12, physics="native")
    _, (success, _, qvel) = play(env, Script(env))
    assert success.any(0).mean() > 0.9
    assert np.abs(qvel[..., :6]).max() < 2


@pytest.mark.slow
def test_warp_picks_as_the_native_engine_does():
    env = surefoot.load("PandaPick", worlds=3, physics="warp")
    _, (success, *_) = play(env, Script(env))
    assert success.any(0).all()


@pytest.mark.slow
def test_a_student_with_a_camera_is_told_nothing_of_the_box(tmp_path):
    options = SMALL | {"task.episode_length": 5, "evaluation.episodes": 2}
    teacher = surefoot.train("PandaPick", out=tmp_path / "a", steps=1, options=options, quiet=True)
    options = {"learner.worlds": 8, "task.pixels.size": (16, 16), "task.episode_length": 5}
    options |= {"teacher": teacher.path, "evaluation.episodes": 2}
    student = surefoot.train(
        "PandaPickPixels", out=tmp_path / "b", steps=1, options=options, quiet=True, video=False
    )
    inputs = onnxruntime.InferenceSession(student.path / "policy.onnx").get_inputs()
    assert {each.name for each in inputs} == {"image", "joint_pos", "goal_pos", "memory"}
    assert student.metrics[-1]["distill/action_error"] > 0


def test_a_task_that_has_been_used_can_still_be_sent_to_a_worker():
    task = surefoot.So101Pick()
    joints = task.model.njnt
    assert pickle.loads(pickle.dumps(task)).build().compile().njnt == joints


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"area": (0.7, 0.4, 0, 0)}, "task.area's x must be a low and a high value, not 0.7 0.4"),
        ({"heights": (0, 0.2)}, "task.heights must be a low and a high value above 0"),
        ({"box_size": (0.04, 0, 0.04)}, "three lengths above 0"),
        ({"box_size": (4, 4, 6)}, "holds a box that is 0.010 to 0.070 m wide"),
        ({"area": (-0.4, 0.4, -0.4, 0.4)}, "reach from 0.00 to"),
        ({"heights": (1, 2)}, "at most 1.[0-9]+ m. Keep near its own area, 0.377 0.721"),
        ({"pixels": surefoot.Pixels(cameras=("wrist",))}, "No camera can see the goal"),
        ({"joint_speed": 0}, "task.joint_speed"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(surefoot.InputError, match=message):
        surefoot.PandaPick(**options).build()
