"""Three advantages for groups of answers to one prompt."""


def rloo(total_rewards, group_size):
    rewards = total_rewards.reshape(-1, group_size)
    others = (rewards.sum(axis=1, keepdims=True) - rewards) / max(group_size - 1, 1)
    return (rewards - others).ravel()


def dr_grpo(total_rewards, group_size):
    rewards = total_rewards.reshape(-1, group_size)
    return (rewards - rewards.mean(axis=1, keepdims=True)).ravel()


def grpo(total_rewards, group_size):
    spread = total_rewards.reshape(-1, group_size).std(axis=1).repeat(group_size)
    return dr_grpo(total_rewards, group_size) / (spread + 1e-4)
