"""Values worked out in exact arithmetic, and the counterexamples to folklore."""

import itertools
from functools import partial

import numpy as np
import pytest
from pytest import approx

from scorecheck import estimators as e
from scorecheck.verify import strategies
from tests.estimators.exact import Bandit, exact_moments, true_gradient

COIN = Bandit.coin(1 / 4, (1, 3))
THREE = Bandit([1 / 3] * 3, [[3, 0], [0, 3], [-3, -3]], (1, 2, 4))


def reinforce(baseline):
    return partial(e.reinforce, baseline=baseline)


def whole_batch_optimum(scores, rewards):
    """What one more episode would be given."""
    return e.optimal_baseline(np.pad(scores, [(0, 1), (0, 0)]), np.pad(rewards, (0, 1)))[-1]


def test_coin_has_its_exact_value_gradient_fisher_and_baseline():
    assert COIN.moments(lambda _, r: e.importance_sampled_value([0], [0], r), 1)[0] == approx(3 / 2)
    assert COIN.moments(reinforce(None), 1)[0] == approx([2])
    assert COIN.moments(lambda s, _: e.fisher_matrix(s), 1)[0].item() == approx(16 / 3)
    in_proportion = [0, 0, 0, 1]
    assert whole_batch_optimum(COIN.scores[in_proportion], COIN.rewards[in_proportion]) == approx([5 / 2])


@pytest.mark.parametrize(
    ("baseline", "size", "variance"),
    [
        (0, 1, 100 / 3),
        (3 / 2, 1, 16 / 3),
        (5 / 2, 1, 0),
        (None, 2, 50 / 3),
        (None, 3, 100 / 9),
        ("leave-one-out", 2, 20 / 3),
        ("leave-one-out", 3, 28 / 9),
    ],
)
def test_coin_has_its_exact_variances(baseline, size, variance):
    assert np.ravel(COIN.moments(reinforce(baseline), size)) == approx([2, variance])


@pytest.mark.parametrize(("size", "mean"), [(2, 1), (3, 4 / 3)])
def test_the_batchs_own_mean_shrinks_the_gradient_exactly(size, mean):
    assert COIN.moments(lambda s, r: e.reinforce(s, e.dr_grpo(r), baseline=None), size)[0] == approx([mean])


@pytest.mark.parametrize(("size", "mean"), [(2, 3 / 5), (3, 204 / 209)])
def test_optimal_baseline_from_its_own_batch_is_biased_exactly(size, mean):
    def estimator(scores, rewards):
        return e.reinforce(scores, rewards, baseline=whole_batch_optimum(scores, rewards))

    assert COIN.moments(estimator, size)[0] == approx([mean])


def test_optimal_baseline_from_its_own_batch_changes_the_direction_by_enumeration():
    def estimator(scores, rewards):
        return e.reinforce(scores, rewards, baseline=whole_batch_optimum(scores, rewards))

    uneven = Bandit([1 / 2, 1 / 4, 1 / 4], [[2, 0], [0, 4], [-4, -4]], (1, 2, 4))
    first, second = uneven.moments(estimator, 2)[0] / (-3, -2)
    assert abs(first / second - 1) > 0.1


def test_sample_natural_gradient_has_the_wrong_sign_exactly():
    assert COIN.moments(partial(e.natural_gradient, baseline=None), 2)[0] == approx([-3 / 20])
    assert e.natural_step([[16 / 3]], [2]) == approx([3 / 8])


def test_three_outcomes_have_their_exact_gradient_fisher_and_baselines():
    scores, rewards, logs = THREE.scores, THREE.rewards, np.zeros(3)
    assert e.reinforce(scores, rewards, baseline=None) == approx([-3, -2])
    assert e.fisher_matrix(scores) == approx(np.array([[6, 3], [3, 6]]))
    assert whole_batch_optimum(scores, rewards) == approx([5 / 2, 3])
    assert e.natural_gradient(scores, rewards, baseline=None) == approx([-4 / 9, -1 / 9])
    fitted = e.generalised_baseline(scores, logs, logs, rewards)
    assert fitted == approx([-4 / 9, -1 / 9])
    assert (rewards.var(), (rewards - scores @ fitted).var()) == approx((14 / 9, 0))


def test_gaussian_has_its_closed_forms_by_quadrature():
    mean, std = 0.7, 1.3
    nodes, weights = np.polynomial.hermite_e.hermegauss(8)
    gaussian = Bandit(weights / weights.sum(), nodes[:, None] / std, -((mean + std * nodes) ** 2))
    assert gaussian.moments(reinforce(None), 1)[0] == approx([-2 * mean])
    assert gaussian.moments(lambda s, _: e.fisher_matrix(s), 1)[0].item() == approx(1 / std**2)
    best = whole_batch_optimum(gaussian.scores * np.sqrt(weights)[:, None], gaussian.rewards)
    assert best == approx([-(mean**2) - 3 * std**2])


@pytest.mark.parametrize(("estimator", "slope"), [(e.kl_k1, 0), (e.kl_k2, 0.22181), (e.kl_k3, 0.3)])
def test_kl_estimators_as_losses_have_their_known_gradients(estimator, slope):
    def loss(logit):
        return [0.2, 0.8] @ estimator(-np.logaddexp(0, [logit, -logit]), np.log([0.5, 0.5]))

    assert e.finite_difference_gradient(loss, np.log(4)) == approx(slope, abs=1e-5)


def test_gae_bootstraps_a_truncation_to_the_exact_mean():
    """Fair coins share a logit, r₀ = a₀ and r₁ = 2 a₀ + a₁, and the episode is cut after one step."""
    first = np.array([[0.0], [1.0]])
    yes, no = np.ones((2, 1), bool), np.zeros((2, 1), bool)

    def mean(terminated, truncated):
        advantages = e.gae(
            first, np.full((2, 1), 1.25), 2 * first + 0.5, terminated, truncated, gamma=0.5, lam=1
        )
        return np.mean(advantages * (first - 0.5))

    assert (mean(no, yes), mean(yes, no)) == approx((1 / 2, 1 / 4))
    actions = np.array(list(itertools.product((0.0, 1.0), repeat=2)))
    whole = e.gpomdp(actions[..., None] - 0.5, actions @ [[1, 2], [0, 1]], gamma=0.5, baseline=None)
    assert whole == approx([5 / 8])


def test_value_baseline_can_raise_variance_exactly():
    coin = Bandit.coin(0.9, (0, 1))
    assert [coin.moments(reinforce(b), 1)[1].item() for b in (None, 0.9)] == approx([1 / 9, 64 / 9])


def test_leave_one_out_can_raise_variance_exactly():
    coin = Bandit.coin(0.9, (0, 1))
    assert [coin.moments(reinforce(b), 2)[1].item() for b in (None, "leave-one-out")] == approx(
        [1 / 18, 41 / 9]
    )


def test_reward_to_go_can_raise_variance_exactly():
    scores = np.array(list(itertools.product((-0.5, 0.5), repeat=2)))[..., None]
    steps = Bandit([1 / 4] * 4, scores, [[1, -1]] * 4)
    assert steps.moments(reinforce(None), 1)[1] == approx([0])
    assert steps.moments(partial(e.reward_to_go_gradient, baseline=None), 1)[1] == approx([1 / 4])


def test_grpo_can_point_downhill_by_enumeration():
    table = [
        [[(1.0, None, 0.92)], [(1.0, 1, 0)]],
        [[(1.0, None, 0.44)], [(1.0, 2, 0)]],
        [[(1.0, None, 0)], [(1.0, None, 0.93)]],
    ]
    logits, features = [[0, -1.5], [0, 2.7], [0, 3]], [[np.zeros(3), own] for own in np.eye(3)]
    world, layout = strategies.world(table, [1.0], logits, features), strategies.Layout(width=3)

    def estimator(grad_log_probs, total_rewards):
        return e.reinforce(grad_log_probs, e.grpo(total_rewards), baseline=None)

    mean, truth = (
        exact_moments(estimator, strategies.every_batch(world, layout, 4))[0],
        true_gradient(world, layout),
    )
    cosine = mean @ truth / np.linalg.norm(mean) / np.linalg.norm(truth)
    assert np.degrees(np.arccos(cosine)) == approx(125.8, abs=0.05)
