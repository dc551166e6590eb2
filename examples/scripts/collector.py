"""A collector that is right in each of Gymnasium's autoreset modes."""

import numpy as np
from gymnasium.vector import AutoresetMode


def collect(make_env, policy, critic, steps, gamma, lam):
    envs = make_env()
    mode = envs.metadata["autoreset_mode"]
    state, _ = envs.reset()
    resetting = np.zeros(envs.num_envs, bool)
    rollout = []
    for _ in range(steps):
        action = policy(state)
        observed, reward, terminated, truncated, info = envs.step(action)
        ended = terminated | truncated
        successor = observed.copy()
        if mode == AutoresetMode.SAME_STEP and ended.any():
            successor[ended] = info["final_obs"][ended]
        if mode == AutoresetMode.DISABLED and ended.any():
            observed, _ = envs.reset(options={"reset_mask": ended})
        delta = reward + gamma * critic(successor) * ~terminated - critic(state)
        rollout.append((state, action, delta, ended, ~resetting))
        state, resetting = observed, ended & (mode == AutoresetMode.NEXT_STEP)

    states, actions, advantages, ends, real = map(np.array, zip(*rollout, strict=True))
    for t in reversed(range(steps - 1)):
        advantages[t] += gamma * lam * advantages[t + 1] * ~ends[t]
    return states[real], actions[real], advantages[real]
