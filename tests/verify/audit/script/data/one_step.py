"""A tabular actor-critic that updates after every step."""

import gymnasium as gym
import torch
from torch import nn

env = gym.make("FrozenLake-v1")
logits, values = nn.Embedding(16, 4), nn.Embedding(16, 1)
optimiser = torch.optim.SGD([logits.weight, values.weight], lr=0.1)

for _ in range(5000):
    state, done = torch.tensor(env.reset()[0]), False
    while not done:
        policy = torch.distributions.Categorical(logits=logits(state))
        action = policy.sample()
        successor, reward, terminated, truncated, _ = env.step(action.item())
        done = terminated or truncated
        goal = reward + 0.9 * (not terminated) * values(torch.tensor(successor)).detach()
        surprise = goal - values(state)
        optimiser.zero_grad()
        (surprise**2 - policy.log_prob(action) * surprise.detach()).backward()
        optimiser.step()
        state = torch.tensor(successor)
