import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from examples.policy_search_tasks import TUNED, CartPole, Regulator, search
from scorecheck.estimators import search_history
from scorecheck.estimators.policies import GaussianPolicy, LogisticPolicy, SoftmaxPolicy
from scorecheck.estimators.rollouts import LQR, TabularWorld, rollout
from scorecheck.estimators.search import policy_search
from scorecheck.estimators.search_baseline import fit_to_steps
from scorecheck.estimators.search_history import History

BASELINES = pytest.mark.parametrize("baseline", ["episodes", "steps", None])
TASK = Regulator()
COIN = LogisticPolicy(1)


def bandit(rewards, horizon=1):
    return TabularWorld(np.ones((1, len(rewards), 1)), [rewards], [1], horizon=horizon)


def remembered(world, policy, samplers, memory=None):
    history, batches = History(policy, memory), []
    for seed, (params, count) in enumerate(samplers):
        batches.append(rollout(world, policy, params, count, rng=seed))
        history.add(np.array(params), batches[-1])
    return history, batches


@pytest.mark.parametrize(("memory", "kept"), [(None, 3), (8, 2), (6, 1)])
def test_weights_equal_the_ratio_to_the_mixture_of_the_remembered_samplers(memory, kept):
    samplers = [([-1.0], 2), ([0.5], 3), ([2.0], 4)]
    history, batches = remembered(bandit([0, 1], horizon=5), COIN, samplers, memory)
    heads = np.concatenate([batch.total_rewards for batch in batches[-kept:]])

    def chance(params):
        return stats.binom.pmf(heads, 5, special.expit(params[0]))

    weights = chance([0.3]) / sum(count * chance(params) for params, count in samplers[-kept:])
    np.testing.assert_allclose(history.shares(np.array([0.3])), weights / weights.sum())
    assert history.effective_size(np.array([0.3])) == pytest.approx(weights.sum() ** 2 / (weights @ weights))


@pytest.mark.parametrize("baseline", [0.0, 1.0, -2.0])
def test_the_value_tends_to_the_exact_return_with_any_baseline(baseline):
    history, _ = remembered(bandit([0, 1], horizon=3), COIN, [([-1.0], 30_000), ([1.0], 10_000)])
    assert history.value(np.array([0.4]), np.array([baseline])) == pytest.approx(
        3 * special.expit(0.4), abs=0.05
    )


def test_the_best_baseline_gives_a_coins_exact_return_from_four_episodes():
    # The return is the score plus a constant, so b = 1 leaves no variance.
    history, _ = remembered(bandit([0, 1], horizon=3), COIN, [([-1.0], 4)])
    assert history.value(np.array([0.4]), np.ones(1)) == pytest.approx(3 * special.expit(0.4))


def test_scores_and_fisher_in_blocks_that_split_episodes_equal_their_definitions(monkeypatch):
    monkeypatch.setattr(search_history, "BLOCK", 7)
    params = -np.eye(3).ravel() / 2
    history, (batch,) = remembered(TASK.world, TASK.policy, [(params, 5)])
    scores = TASK.policy.grad_log_probs(params, batch.states, batch.actions)
    np.testing.assert_allclose(history.scores(params), scores.sum(axis=1))
    np.testing.assert_allclose(history.fisher(params), np.einsum("btp,btq->pq", scores, scores) / 5)


def test_the_fit_to_steps_is_the_natural_gradient_of_a_discounted_regulator():
    # With s' = s + a, a ~ N(k s, σ²) and V = -p s², the advantage's slope in a is -2 (k + γ p (1 + k)) s.
    gain, std, gamma = -0.3, 0.5, 0.5
    p = (1 + gain**2) / (1 - gamma * (1 + gain) ** 2)
    world, policy = LQR([[1]], [[1]], [[1]], [[1]], horizon=200), GaussianPolicy(1, 1, std=std)
    history, _ = remembered(world, policy, [([-0.4], 200)])
    fitted = fit_to_steps(history, np.array([gain]), horizon=200, gamma=gamma)
    assert fitted[0] == pytest.approx(-2 * std**2 * (gain + gamma * p * (1 + gain)), abs=0.015)


@BASELINES
def test_search_nears_the_exact_optimum_of_a_regulator(baseline):
    result = policy_search(TASK.world, TASK.policy, episodes=240, batch=8, baseline=baseline, rng=0)
    assert TASK.cost(result.params) < 1.2 * TASK.target < TASK.cost(np.zeros(9)) / 4


def test_default_search_waits_30_steps_for_the_larger_reward():
    transitions, rewards = np.zeros((32, 2, 32)), np.zeros((32, 2))
    transitions[range(32), :, np.minimum(np.arange(1, 33), 31)] = 1
    transitions[0, 0], rewards[0, 0], rewards[30] = np.eye(32)[31], 1, 3
    world = TabularWorld(transitions, rewards, np.eye(32)[0], horizon=40, terminal=np.eye(32)[31])
    assert special.expit(policy_search(world, LogisticPolicy(32), episodes=60, rng=0).params[0]) > 0.9


def test_a_step_keeps_its_share_of_the_effective_sample_size():
    def size(keep_ess):
        settings = {"episodes": 50, "batch": 50, "max_kl": 4, "rng": 0}
        return policy_search(TASK.world, TASK.policy, keep_ess=keep_ess, **settings).effective_size

    assert size(0) < 35 <= size(0.7) < 49


def test_a_step_travels_no_more_than_max_kl_by_the_coins_exact_divergence():
    (logit,) = policy_search(bandit([0, 1], 10), COIN, episodes=200, batch=200, max_kl=0.05, rng=0).params
    assert 0.03 < 10 * stats.entropy([0.5, 0.5], special.expit([logit, -logit])) <= 0.05


@BASELINES
@pytest.mark.parametrize("reward", [0, 0.1, -1e9])
def test_tied_rewards_leave_the_parameters_alone(baseline, reward):
    result = policy_search(bandit([reward, reward], 3), COIN, [0.25], episodes=12, baseline=baseline, rng=0)
    assert result.params.tolist() == [0.25]


@BASELINES
def test_scaling_the_rewards_changes_nothing(baseline):
    small, large = (
        policy_search(
            bandit([0, scale, 3 * scale], 4), SoftmaxPolicy(1, 3), episodes=8, baseline=baseline, rng=0
        )
        for scale in (1e-8, 1e8)
    )
    np.testing.assert_allclose(small.params, large.params, atol=1e-6)


@pytest.mark.parametrize("baseline", ["episodes", "steps"])
def test_search_stays_finite_and_float32_at_a_horizon_of_10000(baseline):
    start = np.float32([0])
    result = policy_search(bandit([0, 1], 10_000), COIN, start, episodes=4, baseline=baseline, rng=0)
    assert result.params.dtype == result.returns.dtype == np.float32
    assert 0 == start[0] < result.params[0] < 1


@BASELINES
def test_a_policy_that_is_already_certain_stays_finite(baseline):
    world = TabularWorld(np.full((2, 2, 2), 0.5), [[0, 1], [0, 2]], [0.5, 0.5], horizon=3)
    result = policy_search(world, LogisticPolicy(2), [900, 900], episodes=12, baseline=baseline, rng=0)
    assert result.params.tolist() == [900, 900]


def test_search_draws_exactly_its_budget_unless_the_callback_stops_it():
    seen = []
    whole = policy_search(TASK.world, TASK.policy, episodes=10, rng=0, callback=seen.append)
    assert [len(state.returns) for state in seen] == [4, 8, 10]
    early = policy_search(TASK.world, TASK.policy, episodes=10, rng=0, callback=lambda s: len(s.returns) > 4)
    np.testing.assert_array_equal(early.returns, whole.returns[:8])
    np.testing.assert_array_equal(early.params, seen[1].params)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("params", [0, 0]),
        ("params", [np.nan]),
        ("episodes", 0),
        ("batch", 1.5),
        ("keep_ess", 5),
        ("max_kl", 0),
        ("baseline", "optimal"),
        ("critic_gamma", 1),
        ("memory", 3),
        ("policy", LogisticPolicy(2001)),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} "):
        policy_search(**{"world": bandit([0, 1]), "policy": COIN, "episodes": 8, name: value})


@pytest.mark.libraries
def test_search_meets_gymnasiums_threshold_on_cartpole():
    assert search(CartPole(), 0, 100, **TUNED["CartPole", "steps"]).needed is not None


@pytest.mark.libraries
def test_the_compiled_cartpole_used_in_tuning_agrees_with_gymnasium_in_distribution():
    from benchmarks.policy_search_reinforce import simulate

    task, params = CartPole(), np.array([0.5, 0.5, 4, 1.5])
    batch = rollout(task.world, task.policy, params, 4000, rng=1)
    scores, returns = simulate(params, 4000, np.random.default_rng(50), np.inf)
    expected = task.policy.grad_log_probs(params, batch.states, batch.actions, batch.mask).sum(axis=1)
    assert stats.ks_2samp(returns, batch.total_rewards).pvalue > 0.01
    assert stats.ks_2samp(scores, expected).pvalue.min() > 0.001


@pytest.mark.libraries
def test_the_example_prints_its_ablation_and_draws_its_curves(tmp_path):
    script = Path(__file__).parents[2] / "examples" / "policy_search.py"
    command = [sys.executable, script, "--seeds", "1", "--plot", tmp_path / "curves.png"]
    assert "Steps, no reuse" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
