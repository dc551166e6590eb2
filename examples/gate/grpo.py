"""GRPO's advantages. Dividing by the group's standard deviation is a bias, and a deliberate one."""


def advantages(total_rewards, group_size):
    groups = total_rewards.reshape(-1, group_size)
    centred = groups - groups.mean(axis=1, keepdims=True)
    return (centred / (groups.std(axis=1, keepdims=True) + 1e-6)).reshape(-1)
