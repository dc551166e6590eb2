"""PPO on one environment, in main(), with a buffer, its own normaliser and gathered probabilities."""

import gymnasium
import numpy as np
import torch
from torch import nn

GAMMA, LAMBDA, HORIZON = 0.98, 0.92, 100


class Memory:
    def __init__(self):
        self.inputs, self.actions, self.rewards, self.values, self.adv, self.ret = [], [], [], [], [], []

    def close_path(self, tail):
        trace, following, path = 0.0, tail, []
        for t in reversed(range(len(self.adv), len(self.rewards))):
            trace = self.rewards[t] + GAMMA * following - self.values[t] + GAMMA * LAMBDA * trace
            following = self.values[t]
            path.insert(0, trace)
        self.ret += [a + v for a, v in zip(path, self.values[len(self.adv) :], strict=True)]
        self.adv += path


def main():
    env = gymnasium.make("CartPole-v1")
    actor = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 2), nn.Softmax(-1))
    critic = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1))
    optimisers = torch.optim.SGD(actor.parameters(), 0.01), torch.optim.SGD(critic.parameters(), 0.01)
    centre = np.zeros(4)

    def prepare(observation):
        centre[:] += 0.01 * (observation - centre)
        return torch.tensor(observation - centre, dtype=torch.float32)

    state = prepare(env.reset()[0])
    for _ in range(1000):
        memory = Memory()
        for _ in range(HORIZON):
            action = torch.multinomial(actor(state), 1).item()
            memory.inputs.append(state)
            memory.actions.append([action])
            memory.values.append(critic(state).item())
            observation, reward, terminated, truncated, _ = env.step(action)
            memory.rewards.append(0.1 * reward)
            state = prepare(observation)
            if terminated or truncated:
                memory.close_path(0.0 if terminated else critic(state).item())
                state = prepare(env.reset()[0])
        memory.close_path(critic(state).item())

        inputs = torch.stack(memory.inputs)
        optimisers[1].zero_grad()
        nn.functional.mse_loss(critic(inputs)[:, 0], torch.tensor(memory.ret)).backward()
        optimisers[1].step()
        memory.adv = (np.array(memory.adv) - np.mean(memory.adv)) / (np.std(memory.adv) + 1e-8)
        chances = actor(inputs).gather(1, torch.tensor(memory.actions))[:, 0]
        optimisers[0].zero_grad()
        (-chances.log() * torch.tensor(memory.adv)).mean().backward()
        optimisers[0].step()


if __name__ == "__main__":
    main()
