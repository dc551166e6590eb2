"""PPO for discrete actions in one file, with everything under `__main__`."""

import argparse

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical


def network(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--env-id", default="CartPole-v1")
    parser.add_argument("--total-steps", type=int, default=100_000)
    parser.add_argument("--num-envs", type=int, default=4)
    parser.add_argument("--num-steps", type=int, default=128)
    parser.add_argument("--gamma", type=float, default=0.99)
    parser.add_argument("--gae-lambda", type=float, default=0.95)
    args = parser.parse_args()
    shape = (args.num_steps, args.num_envs)

    envs = gym.vector.SyncVectorEnv(
        [lambda: gym.make(args.env_id)] * args.num_envs, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP
    )
    width = envs.single_observation_space.shape[0]
    actor, critic = network(width, envs.single_action_space.n), network(width, 1)
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=1e-3)

    obs = torch.zeros((*shape, width))
    actions = torch.zeros(shape, dtype=torch.long)
    logprobs, rewards, dones, values = (torch.zeros(shape) for _ in range(4))
    next_obs = torch.tensor(envs.reset(seed=0)[0])
    next_done = torch.zeros(args.num_envs)

    for update in range(args.total_steps // (args.num_steps * args.num_envs)):
        with torch.no_grad():
            for step in range(args.num_steps):
                obs[step], dones[step] = next_obs, next_done
                policy = Categorical(logits=actor(next_obs))
                actions[step] = policy.sample()
                logprobs[step] = policy.log_prob(actions[step])
                values[step] = critic(next_obs).flatten()

                observed, reward, terminated, truncated, info = envs.step(actions[step].numpy())
                rewards[step] = torch.tensor(reward)
                for i in np.flatnonzero(truncated & ~terminated):
                    rewards[step, i] += args.gamma * critic(torch.tensor(info["final_obs"][i])).item()
                next_obs = torch.tensor(observed)
                next_done = torch.tensor(terminated | truncated).float()

            advantages = torch.zeros(shape)
            trace = 0
            for t in reversed(range(args.num_steps)):
                if t == args.num_steps - 1:
                    alive, next_value = 1 - next_done, critic(next_obs).flatten()
                else:
                    alive, next_value = 1 - dones[t + 1], values[t + 1]
                delta = rewards[t] + args.gamma * alive * next_value - values[t]
                advantages[t] = trace = delta + args.gamma * args.gae_lambda * alive * trace
            returns = advantages + values

        b_obs, b_actions, b_logprobs = obs.flatten(0, 1), actions.flatten(), logprobs.flatten()
        b_advantages, b_returns = advantages.flatten(), returns.flatten()
        for _ in range(4):
            for batch in torch.randperm(len(b_obs)).chunk(4):
                policy = Categorical(logits=actor(b_obs[batch]))
                ratio = (policy.log_prob(b_actions[batch]) - b_logprobs[batch]).exp()
                weights = (b_advantages[batch] - b_advantages[batch].mean()) / (
                    b_advantages[batch].std() + 1e-8
                )
                policy_loss = -torch.min(ratio * weights, ratio.clamp(0.8, 1.2) * weights).mean()
                value_loss = (critic(b_obs[batch]).flatten() - b_returns[batch]).square().mean()
                optimizer.zero_grad()
                (policy_loss + 0.5 * value_loss - 0.01 * policy.entropy().mean()).backward()
                optimizer.step()
        print(f"update {update}: {dones.numel() / max(1, dones.sum()):.0f} steps an episode")
