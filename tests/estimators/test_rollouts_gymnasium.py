import sys

import numpy as np
import pytest

from scorecheck.estimators.policies import Spaces, linear_policy
from scorecheck.estimators.rollouts import rollout
from scorecheck.estimators.rollouts_gymnasium import GymnasiumWorld


def draw(world, episodes, seed=0):
    policy = linear_policy(world.spaces, bias=True)
    return rollout(world, policy, np.zeros(policy.size), episodes, rng=seed)


def test_without_gymnasium_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(ImportError, match="pip install gymnasium"):
        GymnasiumWorld("CartPole-v1")


@pytest.mark.libraries
@pytest.mark.parametrize("form", ["id", "vectorised", "function", "instance"])
def test_cartpole_episodes_replay_step_for_step_in_gymnasium(form):
    import gymnasium

    env = {"function": lambda: gymnasium.make("CartPole-v1"), "instance": gymnasium.make("CartPole-v1")}
    world = GymnasiumWorld(env.get(form, "CartPole-v1"), horizon=20, vectorised=form == "vectorised")
    batch = draw(world, 40)
    assert len(np.unique(batch.states[:, 0], axis=0)) == 40
    assert batch.terminated.any()
    assert batch.truncated.any()
    replay = gymnasium.make("CartPole-v1").unwrapped
    for row, time in zip(*np.nonzero(batch.mask), strict=True):
        if time == 0:
            replay.reset()
            replay.state = batch.states[row, 0]
        state, reward, terminated, _, _ = replay.step(batch.actions[row, time])
        np.testing.assert_allclose(batch.next_states[row, time], state, atol=1e-5)
        assert (batch.rewards[row, time], batch.terminated[row, time]) == (reward, terminated)
    np.testing.assert_array_equal(draw(world, 40).states, batch.states)
    world.close()


@pytest.mark.libraries
@pytest.mark.parametrize(
    ("name", "horizon", "spaces"),
    [
        ("FrozenLake-v1", None, Spaces(16, 4, True)),
        ("Blackjack-v1", 30, Spaces(45, 2, True)),
        ("Pendulum-v1", 300, Spaces(3, 1, False)),
    ],
)
def test_other_environments_end_by_their_own_time_limit(name, horizon, spaces):
    world = GymnasiumWorld(name, horizon=horizon)
    batch = draw(world, 3)
    assert world.spaces == spaces
    assert (batch.terminated | batch.truncated).sum(axis=1).tolist() == [1, 1, 1]
    assert batch.mask.shape[1] <= 200


def recorder(action_space, received):
    import gymnasium

    class Recorder(gymnasium.Env):
        observation_space = gymnasium.spaces.Dict(time=gymnasium.spaces.Discrete(3))

        def reset(self, *, seed=None, options=None):
            self.time = 0
            return {"time": 0}, {}

        def step(self, action):
            received.append(action)
            self.time += 1
            return {"time": self.time}, 1, self.time == 2, False, {}

    Recorder.action_space = action_space
    return Recorder


@pytest.mark.libraries
def test_every_action_of_a_discrete_space_is_reached_and_no_other():
    from gymnasium import spaces

    for space, choices in [
        (spaces.Discrete(3, start=-1), 3),
        (spaces.MultiDiscrete([2, 3], start=[5, 1]), 6),
        (spaces.MultiBinary(2), 4),
    ]:
        received = []
        draw(GymnasiumWorld(recorder(space, received), horizon=5), 50)
        assert all(space.contains(action) for action in received)
        assert len(np.unique(received, axis=0)) == choices


@pytest.mark.libraries
def test_box_actions_are_clipped_for_the_environment_and_recorded_as_drawn():
    from gymnasium import spaces

    received = []
    batch = draw(GymnasiumWorld(recorder(spaces.Box(-0.5, 0.5, (2, 2)), received), horizon=1), 8)
    assert np.abs(batch.actions).max() > 0.5
    np.testing.assert_allclose(received, batch.actions.clip(-0.5, 0.5).reshape(8, 2, 2), rtol=1e-6)


@pytest.mark.libraries
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_environment_gives_the_true_last_state_in_each_autoreset_mode(mode, monkeypatch):
    import gymnasium

    make = recorder(gymnasium.spaces.Discrete(2), [])
    spec = gymnasium.envs.registration.EnvSpec(
        "Recorder-v0",
        entry_point=make,
        vector_entry_point=lambda num_envs: gymnasium.vector.SyncVectorEnv(
            [make] * num_envs, autoreset_mode=mode
        ),
    )
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    batch = draw(GymnasiumWorld(spec.id, horizon=5, vectorised=True), 2)
    assert batch.next_states.argmax(axis=-1).tolist() == [[1, 2], [1, 2]]


@pytest.mark.libraries
def test_an_environment_that_cannot_be_used_says_why():
    import gymnasium

    with pytest.raises(ValueError, match=r"^horizon is needed"):
        GymnasiumWorld("Blackjack-v1")
    with pytest.raises(TypeError, match="not CartPoleVectorEnv"):
        GymnasiumWorld(gymnasium.make_vec("CartPole-v1", 2))
    with pytest.raises(ValueError, match="TransformAction"):
        GymnasiumWorld(recorder(gymnasium.spaces.Text(3), []), horizon=2)
    shared = gymnasium.make("CartPole-v1")
    with pytest.raises(ValueError, match="same environment twice"):
        draw(GymnasiumWorld(lambda: shared), 2)
