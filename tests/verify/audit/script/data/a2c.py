"""A2C with five-step returns, which keeps the rollout's graph and resets its environments by a mask."""

import gymnasium as gym
import torch
from torch import nn

envs = gym.make_vec("CartPole-v1", 6, "sync", {"autoreset_mode": gym.vector.AutoresetMode.DISABLED})
body = nn.Sequential(nn.Linear(4, 16), nn.Tanh())
logits, worth = nn.Linear(16, 2), nn.Linear(16, 1)
optimiser = torch.optim.RMSprop(nn.ModuleList([body, logits, worth]).parameters())

seen, _ = envs.reset()
for _ in range(10_000):
    log_probs, values, outcomes = [], [], []
    for _ in range(5):
        hidden = body(torch.from_numpy(seen))
        policy = torch.distributions.Categorical(logits=logits(hidden))
        action = policy.sample()
        log_probs.append(policy.log_prob(action))
        values.append(worth(hidden).squeeze(1))
        seen, reward, terminated, truncated, _ = envs.step(action.numpy())
        ended = terminated | truncated
        beyond = worth(body(torch.from_numpy(seen))).detach().squeeze(1) * torch.tensor(~terminated)
        outcomes.append((torch.tensor(reward).float(), torch.tensor(ended), beyond))
        if ended.any():
            seen, _ = envs.reset(options={"reset_mask": ended})

    running, totals = beyond, []
    for reward, ended, beyond in reversed(outcomes):
        running = reward + 0.9 * torch.where(ended, beyond, running)
        totals.insert(0, running)
    totals = torch.stack(totals)
    loss = -(torch.stack(log_probs) * (totals - torch.stack(values)).detach()).mean()
    optimiser.zero_grad()
    (loss + (totals - torch.stack(values)).square().mean()).backward()
    optimiser.step()
