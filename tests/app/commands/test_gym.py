"""Surefoot's tasks, as Gymnasium's users see them."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from support import Puck

import surefoot.gym

pytestmark = pytest.mark.filterwarnings(
    "error",
    "ignore:.*observation space m.* is -?infinity",  # Gymnasium's own MuJoCo environments get this
    "ignore:unclosed database:ResourceWarning",  # of other files' studies, when they are collected
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [("Go1Walk", {}), ("CartpoleBalancePixels", {"task.pixels.size": "16 16"})],
)
def test_a_task_passes_check_env(name, options):
    check_env(gymnasium.make(f"surefoot/{name}-v0", options=options).unwrapped)


def test_the_pendulum_is_gymnasiums_step_for_step():
    ours, theirs = gymnasium.make("surefoot/Pendulum-v0"), gymnasium.make("Pendulum-v1")
    starts = np.array([ours.reset(seed=seed)[0] for seed in range(300)])
    angles = np.arctan2(starts[:, 1], starts[:, 0])
    for draws, reach in ((angles, np.pi), (starts[:, 2], 1)):
        quartiles = np.quantile(draws / reach, [0, 0.25, 0.5, 0.75, 1])
        np.testing.assert_allclose(quartiles, [-1, -0.5, 0, 0.5, 1], atol=0.12)

    rng, fastest = np.random.default_rng(0), 0
    for pumping in (False, True):
        seen, _ = ours.reset()
        theirs.reset()
        for step in range(1, 201):
            # From the same state at each step, or rounding would grow as chaos has it.
            theirs.unwrapped.state = np.array([np.arctan2(seen[1], seen[0]), seen[2]], float)
            action = np.float32([np.sign(seen[2]) if pumping else rng.uniform(-1.2, 1.2)])
            seen, reward, *ends, _ = ours.step(action)
            expected, their_reward, *their_ends, _ = theirs.step(2 * action)
            np.testing.assert_allclose(seen, expected, atol=2e-5)
            assert reward == pytest.approx(their_reward, abs=1e-4)
            assert ends == their_ends == [False, step == 200]
            fastest = max(fastest, abs(seen[2]))
    assert fastest == 8


class Clock(Puck):
    """Shows its age, and fails at 2 if it was pushed hard."""

    def observe(self, world, key):
        return {"actor": {"age": world.step}}

    def reward(self, world, action):
        return {"alive": 1.0}

    def failed(self, world):
        return (world.step == 2) & (world.ctrl[0] > 5)


class GymClock(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 9, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.float32([0]), {}

    def step(self, action):
        self.age += 1
        return np.float32([self.age]), 1.0, self.age == 2 and action[0] > 0.5, self.age == 3, {}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_env_resets_as_gymnasiums_own_does(mode):
    options = {"task.episode_length": 3}
    ours = surefoot.gym.VectorEnv(Clock, 2, autoreset_mode=mode, options=options)
    theirs = gymnasium.vector.SyncVectorEnv([GymClock] * 2, autoreset_mode=mode)
    ours, histories = RecordEpisodeStatistics(ours), ([], [])
    for env, history in zip((ours, RecordEpisodeStatistics(theirs)), histories, strict=True):
        env.reset(seed=0)
        for _ in range(8):
            *answer, info = env.step(np.float32([[1], [0]]))
            history += [*answer, list(info.get("final_obs", ()))]
            if mode is not AutoresetMode.DISABLED:  # SyncVectorEnv hides the mask from wrappers
                history.append(info.get("episode", {}).get("r"))
            elif (ended := answer[2] | answer[3]).any():
                history.append(env.reset(options={"reset_mask": ended})[0])
    np.testing.assert_equal(*histories)
    assert ours.observation_space.contains(histories[0][0])


def test_make_vec_gives_the_batched_environment():
    env = gymnasium.make_vec("surefoot/Pendulum-v0", 3)
    assert isinstance(env, surefoot.gym.VectorEnv)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(env.action_space.sample())
