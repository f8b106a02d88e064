"""Reading clips as people have them, and finding and mending their flaws."""

import os
import pickle

import mujoco
import numpy as np
import pytest
from made_clips import FPS, ISAAC_ORDER, as_arrays, as_rows, g1, swaying, write_csv
from numpy.testing import assert_allclose

from surefoot import InputError, mdp
from surefoot.sim.clips.clip import Clip, Puppet, product
from surefoot.sim.clips.flaws import find_flaws, mended
from surefoot.sim.clips.footing import how_planted, needed_torques, planted
from surefoot.sim.clips.opening import as_recorded, open_clip

BASE = ["x", "y", "z", "qx", "qy", "qz", "qw"]


@pytest.fixture(scope="module")
def qpos():
    return swaying()


def text_of(rows, separator=",", header=()):
    lines = [header] * bool(header) + [[f"{value:.6f}" for value in row] for row in rows]
    return "".join(separator.join(cells) + "\n" for cells in lines)


def in_degrees(rows):
    return np.hstack([rows[:, :7], np.degrees(rows[:, 7:])])


def in_isaacs_order(rows):
    return np.hstack([rows[:, :7], rows[:, 7:][:, ISAAC_ORDER]])


def names():
    return g1().joint_names


TABLES = {
    "plain": lambda q: text_of(as_rows(q)),
    "header": lambda q: text_of(as_rows(q), header=[*BASE, *names()]),
    "quoted header": lambda q: text_of(as_rows(q), header=[f'"{n}"' for n in BASE + names()]),
    "numbered header": lambda q: text_of(as_rows(q), header=list(map(str, range(36)))),
    "nameless header": lambda q: text_of(as_rows(q), header=[f"c{n}" for n in range(36)]),
    "header as a comment": lambda q: (
        "# " + text_of(q, header=["x", "y", "z", "qw", "qx", "qy", "qz", *names()])
    ),
    "header in another order": lambda q: text_of(
        np.hstack([as_rows(q)[:, :7], q[:, :6:-1]]), header=[*BASE, *names()[::-1]]
    ),
    "header of another tool": lambda q: text_of(
        np.hstack([as_rows(q)[:, :7], q[:, :6:-1]]),
        header=[*BASE, *(f"dof/{n[:-6].title().replace('_', '')}.pos" for n in names()[::-1])],
    ),
    "a whole turn": lambda q: text_of(changed(as_rows(q), (9, 10), q[9, 10] - 2 * np.pi)),
    "tabs": lambda q: text_of(as_rows(q), "\t"),
    "spaces": lambda q: text_of(as_rows(q), "  "),
    "commas and spaces": lambda q: text_of(as_rows(q), ", "),
    "decimal commas": lambda q: text_of(as_rows(q), ";").replace(".", ","),
    "from Windows": lambda q: "\ufeff" + text_of(as_rows(q)).replace("\n", ",\r\n") + ",,,\r\n",
    "degrees": lambda q: text_of(in_degrees(as_rows(q))),
    "w first": text_of,
    "Isaac's order": lambda q: text_of(in_isaacs_order(as_rows(q))),
}
NOTES = {"degrees": "in degrees", "w first": "w x y z", "Isaac's order": "breadth-first"}


@pytest.mark.parametrize("kind", TABLES)
def test_every_table_gives_the_same_motion(kind, qpos, tmp_path):
    (tmp_path / "clip.csv").write_bytes(TABLES[kind](qpos).encode())
    clip = as_recorded(str(tmp_path / "clip.csv"), g1(), FPS)
    assert_allclose(clip.qpos, qpos, atol=1e-5)
    assert [NOTES[kind] in note for note in clip.notes] == [True] * (kind in NOTES)


@pytest.mark.parametrize("yaw", [0, np.pi / 2, np.pi, -2])
@pytest.mark.parametrize("arranged", [as_rows, np.copy])
def test_the_quaternions_order_is_found_whichever_way_the_robot_faces(yaw, arranged, tmp_path):
    qpos = swaying(yaw=yaw)
    clip = as_recorded(write_csv(tmp_path / "clip.csv", arranged(qpos)), g1(), FPS)
    assert_allclose(clip.qpos, qpos, atol=1e-5)


def from_holosoma(qpos):
    arrays = as_arrays(qpos)
    return arrays | {
        "joint_pos": np.hstack([qpos[:, :7], qpos[:, :6:-1]]),
        "joint_vel": np.hstack([qpos[:, :6], arrays["joint_vel"][:, ::-1]]),
        "body_pos_w": np.pad(arrays["body_pos_w"], ((0, 0), (1, 2), (0, 0))),
        "body_quat_w": np.pad(arrays["body_quat_w"], ((0, 0), (1, 2), (0, 0)), "edge"),
        "joint_names": names()[::-1],
    }


ARCHIVES = {
    "mjlab": as_arrays,
    "BeyondMimic": lambda q: as_arrays(q, ISAAC_ORDER),
    "holosoma": from_holosoma,
    "qpos": lambda q: {"qpos": q, "fps": FPS},
    "w last": lambda q: as_arrays(q) | {"body_quat_w": np.roll(as_arrays(q)["body_quat_w"], -1, 2)},
}


@pytest.mark.parametrize("kind", ARCHIVES)
def test_every_archive_gives_the_same_motion(kind, qpos, tmp_path):
    np.savez(tmp_path / "clip.npz", **ARCHIVES[kind](qpos))
    clip = as_recorded(str(tmp_path / "clip.npz"), g1(), None)
    assert_allclose(clip.qpos, qpos, atol=1e-5)
    assert clip.fps == FPS


def test_the_published_csv_and_npz_of_a_kick_are_one_motion(shared):
    table, archive = (
        open_clip(str(shared / f"clips/g1_snap_kick.{kind}"), g1(), 60) for kind in ("csv", "npz")
    )
    times = np.arange(0, archive.seconds - 0.2, 0.02)
    assert_allclose(table.at(times), archive.at(times), atol=1e-3)


def changed(rows, where, value):
    rows = rows.copy()
    rows[where] = value
    return rows


def lying(qpos):
    qpos = qpos.copy()
    qpos[:, 3:7] = product(np.array([1, 1, 0, 0]) / np.sqrt(2), qpos[:, 3:7])
    return qpos[:, [0, 2, 1, *range(3, 36)]]


BAD_TABLES = {
    "line 1 has 35 columns, and this robot needs 36": lambda q: as_rows(q)[:, :-1],
    "Remove any column of times": lambda q: np.hstack([q[:, :1], as_rows(q)]),
    "line 6 has 'nan' in column 9": lambda q: changed(as_rows(q), (5, 8), np.nan),
    "has 1 frame, and a clip must last": lambda q: as_rows(q)[:1],
    "limit is 300 s": lambda q: np.tile(as_rows(q), (150, 1)),
    "in metres": lambda q: as_rows(q) * np.r_[100, 100, 100, np.ones(33)],
    "quaternion has a length": lambda q: np.roll(as_rows(q), 7, axis=1),
    "far beyond the robot's limits.*left_knee": lambda q: changed(as_rows(q), (..., 10), -2),
    "with z up": lambda q: as_rows(lying(q)),
    "only a level floor": lambda q: (
        as_rows(q) + np.outer(np.linspace(0, 0.5, len(q)), np.eye(36)[2])
    ),
    "heights from 1.[67]": lambda q: as_rows(q) * np.r_[3.28, 3.28, 3.28, np.ones(33)],
}


@pytest.mark.parametrize("message", BAD_TABLES)
def test_a_bad_table_is_refused_with_the_cause(message, qpos, tmp_path):
    with pytest.raises(InputError, match=f"clip.csv: .*{message}"):
        open_clip(write_csv(tmp_path / "clip.csv", BAD_TABLES[message](qpos)), g1(), FPS)


BAD_ARCHIVES = {
    "neither joint_pos nor qpos": lambda a: {"motion": a["joint_pos"]},
    "has 23 columns, and the robot has 29": lambda a: a | {"joint_pos": a["joint_pos"][:, :23]},
    "NaN or infinite in frame 4": lambda a: a | {"joint_pos": changed(a["joint_pos"], 4, np.inf)},
    "from where its angles put": lambda a: a | {"joint_pos": a["joint_pos"][:, ::-1]},
    "in any usual order": lambda a: (
        a | {"joint_pos": changed(a["joint_pos"], (..., -1), a["joint_pos"][:, -1] + 0.3)}
    ),
    "as for an object": lambda a: {"qpos": np.ones((40, 43))},
    "about 30 frames a second, and not 50": lambda a: a | {"fps": 50},
    "pickled objects": lambda a: a | {"joint_names": np.array(names(), object)},
    "but not waist_yaw_joint": lambda a: (
        a | {"joint_names": [name.replace("waist", "torso") for name in names()]}
    ),
}


@pytest.mark.parametrize("message", BAD_ARCHIVES)
def test_a_bad_archive_is_refused_with_the_cause(message, qpos, tmp_path):
    np.savez(tmp_path / "clip.npz", **BAD_ARCHIVES[message](as_arrays(qpos)))
    with pytest.raises(InputError, match=message):
        as_recorded(str(tmp_path / "clip.npz"), g1(), None)


def test_a_spreadsheets_error_is_no_comment(qpos, tmp_path):
    (tmp_path / "clip.csv").write_text("#N/A" + ",0" * 35 + "\n" + text_of(as_rows(qpos)))
    with pytest.raises(InputError, match="line 1 has '#N/A' in column 1"):
        as_recorded(str(tmp_path / "clip.csv"), g1(), FPS)


def test_an_hour_is_refused_before_any_of_it_is_parsed(tmp_path):
    (tmp_path / "clip.csv").write_text("no number\n" * 3600 * FPS)
    with pytest.raises(InputError, match="108,000 frames, and the limit is"):
        as_recorded(str(tmp_path / "clip.csv"), g1(), FPS)


def test_the_frame_rate_is_asked_for_and_checked(qpos, tmp_path):
    with pytest.raises(InputError, match="does not say its frame rate"):
        as_recorded(write_csv(tmp_path / "clip.csv", as_rows(qpos)), g1(), None)
    with pytest.raises(InputError, match="Check --fps"):
        as_recorded(
            write_csv(tmp_path / "clip.csv", np.tile(as_rows(qpos[::20]), (99, 1))), g1(), 600
        )
    np.savez(file := tmp_path / "clip.npz", qpos=qpos, fps=FPS)
    with pytest.raises(InputError, match="Leave out --fps"):
        as_recorded(str(file), g1(), 60)
    np.savez(file, **as_arrays(qpos) | {"fps": 50})
    assert as_recorded(str(file), g1(), FPS).fps == FPS
    np.savez(file, qpos=qpos, fps=1 / FPS)
    assert as_recorded(str(file), g1(), FPS).fps == FPS


@pytest.mark.parametrize("name", ["clip.pkl", "clip.npz", "clip.csv"])
def test_a_pickle_is_never_opened(name, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "opened"),)

    (tmp_path / name).write_bytes(pickle.dumps(Trap()))
    with pytest.raises(InputError, match=r"is a pickle.*savetxt"):
        as_recorded(str(tmp_path / name), g1(), FPS)
    assert not (tmp_path / "opened").exists()


def test_poses_between_frames_take_the_short_way_round(qpos):
    flipped = qpos.copy()
    flipped[1::2, 3:7] *= -1
    times = np.array([0.51, 1.25, 9])
    ours, theirs = Clip(flipped, FPS).at(times), Clip(qpos, FPS).at(times)
    assert_allclose(np.abs((ours * theirs)[:, 3:7].sum(1)), 1)
    assert_allclose(theirs[-1], qpos[-1])


def frames_of(clip):
    return {flaw.what: flaw.frames.tolist() for flaw in find_flaws(clip, g1()) if flaw.frames.size}


def test_each_flaw_is_found_in_its_frames(qpos):
    assert frames_of(Clip(qpos, FPS)) == {}
    qpos, column = qpos.copy(), lambda name: 7 + names().index(f"{name}_joint")
    qpos[3:5, 2] += 0.04
    qpos[8, 2] -= 0.04
    qpos[20:23, column("left_wrist_roll")] = 2.1
    qpos[40, column("right_shoulder_roll")] = 0.35
    assert frames_of(Clip(qpos, FPS)) == {
        "Feet float": [3, 4],
        "Feet sink": [8],
        "Past a limit": [20, 21, 22],
        "Over 20 rad/s": [20, 23],
        "Touches itself": [40],
    }


def test_mending_puts_the_feet_on_the_floor_and_keeps_a_jump():
    qpos = swaying(seconds=4)
    times = np.arange(len(qpos)) / FPS
    jump = np.maximum(0, 0.2 - 9.81 / 2 * (times - 2) ** 2)
    qpos[:, 2] += 0.1 + 0.03 * np.sin(2 * times) + jump
    qpos[5, -1] = 1.7
    clip = mended(Clip(qpos, FPS), g1())
    postures = g1().postures(clip.qpos)
    assert_allclose(postures.soles.min(1)[np.abs(times - 2) > 0.3], 0, atol=0.005)
    assert postures.soles.min(1).max() == pytest.approx(0.2, abs=0.01)
    assert_allclose([*clip.qpos[0, :2], postures.base_frames[0, 1, 0]], 0, atol=1e-9)
    assert np.ptp(postures.feet[:, 0, :2], axis=0).max() < 1e-9
    assert clip.qpos[5, -1] == g1().limits[-1, 1]
    assert ["limits" in clip.notes[0], "floor" in clip.notes[1]] == [True, True]


def test_a_foot_that_stands_on_its_toes_is_set_flat_and_a_lifted_one_is_left():
    qpos = np.tile(g1().standing, (FPS, 1))
    qpos[:, 7 + names().index("left_ankle_pitch_joint")] += 0.2
    qpos[:, 13:19] *= 2
    clip = mended(Clip(qpos, FPS), g1())
    before, after = (g1().postures(each.qpos) for each in (clip, planted(clip, g1())))
    assert before.heels[:, 0].min() > 0.025
    assert_allclose([after.heels[:, 0], after.soles[:, 0]], 0, atol=0.003)
    assert_allclose(after.feet[:, 1], before.feet[:, 1], atol=0.003)


def test_the_needed_torques_are_those_with_which_a_robot_stands():
    puppet = Puppet(mdp.embedded_robot(mdp.go2.build)[0])
    clip = Clip(np.tile(puppet.standing, (FPS, 1)), FPS)
    torques = needed_torques(
        clip, np.zeros((FPS, puppet.model.nv)), how_planted(clip, puppet), puppet
    )[0]
    model = mdp.legged_scene(puppet.robot, mdp.Ground(), timestep=0.002).compile()

    def sag(torques):
        data = mujoco.MjData(model)
        data.qpos = puppet.standing
        for _ in range(500):
            spring = 20 * (puppet.standing - data.qpos)[7:] - data.qvel[6:]
            data.qfrc_applied[6:] = torques + spring
            mujoco.mj_step(model, data)
        return np.abs(puppet.standing - data.qpos)[7:].max()

    assert sag(torques[6:]) < 0.2 * sag(0)


def test_a_kept_clip_is_not_mended_again(qpos, tmp_path):
    file = write_csv(tmp_path / "clip.csv", as_rows(qpos) + np.eye(36)[2] * 0.1)
    clip, kept = mdp.read_clip(file, g1().robot, FPS)
    (tmp_path / kept.name).write_bytes(kept.content)
    again, kept_again = mdp.read_clip(str(tmp_path / kept.name), g1().robot, FPS)
    assert (again.qpos == clip.qpos).all()
    assert kept_again == kept
    with pytest.raises(InputError, match="another robot"):
        open_clip(str(tmp_path / kept.name), Puppet(mdp.embedded_robot(mdp.go2.build)[0]), FPS)
