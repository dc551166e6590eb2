"""REINFORCE with a learnt baseline on one-hot states, with an update after each episode."""

import gymnasium as gym
import torch
from torch import nn

env = gym.make("Taxi-v4")
size = env.observation_space.n
actor, critic = nn.Linear(size, env.action_space.n), nn.Linear(size, 1)
optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters()])
gamma = 0.95

for _ in range(5000):
    state, done, episode = env.reset()[0], False, []
    while not done:
        x = torch.eye(size)[state]
        policy = torch.distributions.Categorical(logits=actor(x))
        action = policy.sample()
        state, reward, terminated, truncated, _ = env.step(action.item())
        episode.append((policy.log_prob(action), critic(x)[0], reward))
        done = terminated or truncated

    total, returns = 0.0 if terminated else critic(torch.eye(size)[state]).item(), []
    for *_, reward in reversed(episode):
        total = reward + gamma * total
        returns.insert(0, total)
    losses = [
        -log_prob * (total - value.item()) + (total - value) ** 2
        for (log_prob, value, _), total in zip(episode, returns, strict=True)
    ]
    optimiser.zero_grad()
    sum(losses).backward()
    optimiser.step()
