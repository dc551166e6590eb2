"""REINFORCE with no baseline, whose Gaussian policy has a layer of width 1 for its mean."""

import gymnasium as gym
import torch
from torch import nn

env = gym.make("Pendulum-v1")
mean = nn.Linear(3, 1)
optimiser = torch.optim.Adam(mean.parameters())
gamma = 0.95

for _ in range(5000):
    state, done, log_probs, rewards = env.reset()[0], False, [], []
    while not done:
        policy = torch.distributions.Normal(2 * mean(torch.tensor(state)).tanh(), 1.0)
        action = policy.sample()
        state, reward, terminated, truncated, _ = env.step(action.numpy())
        log_probs.append(policy.log_prob(action))
        rewards.append(reward)
        done = terminated or truncated

    total, returns = 0.0, []
    for reward in reversed(rewards):
        total = reward + gamma * total
        returns.insert(0, total)
    optimiser.zero_grad()
    sum(-log_probs[t] * returns[t] for t in range(len(returns))).backward()
    optimiser.step()
