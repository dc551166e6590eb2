"""stable-baselines3's PPO on CartPole, as a rival in benchmarks/policy_search.py."""

from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from examples.policy_search_tasks import CartPole, Run, trial_rng


class StopWhenSolved(BaseCallback):
    """Counts finished episodes, so those still running are free, and tries the policy after each update."""

    def __init__(self, task: CartPole, rng: np.random.Generator, budget: int) -> None:
        super().__init__()
        self.task, self.rng, self.budget = task, rng, budget
        self.episodes = 0
        self.solved = False

    def _log_odds(self, states: Any) -> Any:
        policy = self.model.policy
        with torch.no_grad():
            logits = policy.action_net(policy.mlp_extractor.forward_actor(torch.from_numpy(states))).numpy()
        return logits[:, 1] - logits[:, 0]

    def _on_rollout_start(self) -> None:
        self.solved = self.task.balances(self._log_odds, self.rng)

    def _on_step(self) -> bool:
        if self.solved:
            return False
        self.episodes += int(self.locals["dones"].sum())
        return self.episodes < self.budget


def train_ppo(
    task: CartPole,
    seed: int,
    budget: int,
    *,
    environments: int = 8,
    steps_per_update: int = 256,
    hidden: int = 64,
    learning_rate: float = 1e-3,
    gae_lambda: float = 0.8,
    clip_range: float = 0.2,
) -> Run:
    """Train until the target is met.

    The defaults are RL Zoo's settings for CartPole-v1, without their decay. `hidden=0` is a linear policy.
    """
    torch.set_num_threads(1)
    model = PPO(
        "MlpPolicy",
        make_vec_env(lambda: gymnasium.make("CartPole-v1"), environments),
        learning_rate=learning_rate,
        n_steps=steps_per_update // environments,
        batch_size=steps_per_update,
        n_epochs=20,
        gamma=0.98,
        gae_lambda=gae_lambda,
        clip_range=clip_range,
        policy_kwargs={"net_arch": {"pi": [hidden] * 2 if hidden else [], "vf": [64, 64]}},
        seed=seed * environments,  # environment i gets this plus i, so runs share no stream
        device="cpu",
    )
    progress = StopWhenSolved(task, trial_rng(seed), budget)
    model.learn(budget * 500, callback=progress)
    return Run(progress.episodes if progress.solved else None)
