"""SBX's side of the benchmarks on Pendulum. It runs in SBX's own environment."""

import json
import sys
import time

import gymnasium
import numpy as np
import sbx
from stable_baselines3.common.callbacks import BaseCallback

STEPS = 20_000


def mean_return(model: sbx.TQC, seeds: list[int]) -> float:
    worlds = gymnasium.make_vec("Pendulum-v1", len(seeds))
    observation, total = worlds.reset(seed=seeds)[0], 0.0
    for _ in range(200):
        observation, reward, *_ = worlds.step(model.predict(observation, deterministic=True)[0])
        total += reward
    return float(np.mean(total))


class Stopwatch(BaseCallback):
    """Notes the time every 250 steps, less that of its own evaluations. Stops above `goal`."""

    def __init__(self, seeds: list[int], goal: float | None) -> None:
        super().__init__()
        self.seeds, self.goal, self.times, self.judging = seeds, goal, {}, 0.0

    def _on_step(self) -> bool:
        if self.num_timesteps % 250:
            return True
        now = time.time()
        self.times[self.num_timesteps] = now - self.judging
        reached = self.goal is not None and mean_return(self.model, self.seeds) > self.goal
        self.judging += time.time() - now
        return not reached


def train(seed: int, episodes: list[int], goal: float | None) -> dict:
    model = sbx.TQC("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, seed=seed)  # RL Zoo's settings
    watch = Stopwatch(episodes, goal)
    model.learn(STEPS, callback=watch)
    return {"times": watch.times, "return": mean_return(model, episodes)}


def zoo() -> None:
    import rl_zoo3.exp_manager
    import rl_zoo3.train

    rl_zoo3.train.ALGOS["tqc"] = rl_zoo3.exp_manager.ALGOS["tqc"] = sbx.TQC
    rl_zoo3.train.train()


if __name__ == "__main__":
    if sys.argv[1].startswith("{"):
        print(json.dumps(train(**json.loads(sys.argv[1]))))
    else:
        zoo()
