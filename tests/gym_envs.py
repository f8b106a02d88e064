"""Small Gymnasium environments, named as gym:gym_envs:ID."""

import os

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv


class Counter(gymnasium.Env):
    """Shows its age and a sum of its actions, and fails when told to go below -2."""

    observation_space = spaces.Dict(
        age=spaces.Box(0, 99, (1,)), side=spaces.Discrete(2), total=spaces.Box(-99, 99, (1,))
    )
    action_space = spaces.Box(-3, 1, (1, 1))

    def __init__(self, unseeded=False, nan_at=None):
        self.unseeded, self.nan_at = unseeded, nan_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.over = 0, False
        self.total = os.urandom(1)[0] / 256 if self.unseeded else self.np_random.random()
        return self.look(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        assert not self.over
        self.age, self.total = self.age + 1, self.total + action.item()
        self.over = action.item() < -2
        return self.look(), np.nan if self.age == self.nan_at else 1.0, self.over, False, {}

    def look(self):
        return {"age": np.float32([self.age]), "side": 1, "total": np.float32([self.total])}


gymnasium.register("Counter-v0", Counter, max_episode_steps=3)
gymnasium.register(
    "Wrapped-v0",
    Counter,
    max_episode_steps=3,
    additional_wrappers=(gymnasium.wrappers.Autoreset.wrapper_spec(),),
)
for mode in AutoresetMode:
    gymnasium.register(
        f"{mode.value}-v0",
        vector_entry_point=lambda num_envs, mode=mode: SyncVectorEnv(
            [lambda: gymnasium.make("Counter-v0")] * num_envs, autoreset_mode=mode
        ),
    )
