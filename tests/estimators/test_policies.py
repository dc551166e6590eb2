import numpy as np
import pytest
from scipy import special, stats

from scorecheck.estimators.policies import (
    GaussianPolicy,
    LogisticPolicy,
    SoftmaxPolicy,
    Spaces,
    linear_policy,
)

POLICIES = {
    "logistic": LogisticPolicy(3),
    "logistic with bias": LogisticPolicy(3, bias=True),
    "softmax": SoftmaxPolicy(3, 4, bias=True),
    "gaussian": GaussianPolicy(3, 2, bias=True),
    "gaussian of fixed width": GaussianPolicy(3, 2, std=0.7),
}
every_policy = pytest.mark.parametrize("policy", POLICIES.values(), ids=POLICIES)


def case(policy, shape=(2, 5), dtype=np.float64):
    rng = np.random.default_rng(0)
    params, states = rng.normal(size=policy.size).astype(dtype), rng.normal(size=(*shape, 3)).astype(dtype)
    return params, states, policy.sample(params, states, rng=rng)


def test_logistic_log_probs_equal_scipys_bernoulli():
    params, states, actions = case(policy := POLICIES["logistic with bias"])
    expected = stats.bernoulli.logpmf(actions, special.expit(states @ params[:3] + params[3]))
    np.testing.assert_allclose(policy.log_probs(params, states, actions), expected)


def test_softmax_log_probs_equal_scipys_log_softmax():
    params, states, actions = case(policy := SoftmaxPolicy(3, 4), shape=(9,))
    expected = special.log_softmax(states @ params.reshape(4, 3).T, axis=1)[range(9), actions]
    np.testing.assert_allclose(policy.log_probs(params, states, actions), expected)


@pytest.mark.parametrize("std", [None, 0.7])
def test_gaussian_log_probs_equal_scipys_normal_summed_over_the_action(std):
    params, states, actions = case(policy := GaussianPolicy(3, 2, std=std))
    expected = stats.norm.logpdf(actions, states @ params[:6].reshape(2, 3).T, std or np.exp(params[6:]))
    np.testing.assert_allclose(policy.log_probs(params, states, actions), expected.sum(axis=-1))


@every_policy
def test_scores_equal_central_differences_of_the_log_probs(policy):
    params, states, actions = case(policy)
    slopes = [
        (policy.log_probs(params + step, states, actions) - policy.log_probs(params - step, states, actions))
        / 2e-6
        for step in 1e-6 * np.eye(policy.size)
    ]
    np.testing.assert_allclose(
        policy.grad_log_probs(params, states, actions), np.stack(slopes, -1), atol=1e-6
    )


@every_policy
def test_sampled_actions_have_scores_of_mean_zero(policy):
    # In an exponential family, this holds only if the sampler has the density's own moments.
    params, state, _ = case(policy, shape=())
    states = np.tile(state, (20_000, 1))
    scores = policy.grad_log_probs(params, states, policy.sample(params, states, rng=1))
    assert (np.abs(scores.mean(axis=0)) < 4 * stats.sem(scores)).all()


@every_policy
def test_junk_in_padding_changes_nothing_and_arguments_are_not_changed(policy):
    params, states, actions = case(policy)
    mask = np.arange(5) < np.array([[2], [4]])
    junk_states, junk_actions = states.copy(), actions.copy()
    junk_states[~mask], junk_actions[~mask] = np.nan, -99
    for array in (params, states, actions, junk_states, junk_actions):
        array.flags.writeable = False
    for method in (policy.log_probs, policy.grad_log_probs):
        result = method(params, junk_states, junk_actions, mask)
        np.testing.assert_allclose(result[mask], method(params, states, actions)[mask])
        assert not result[~mask].any()
        assert not method(params, junk_states, junk_actions, np.zeros((2, 5))).any()


@every_policy
def test_float32_stays_float32_and_integers_give_floats(policy):
    params, states, actions = case(policy, dtype=np.float32)
    assert actions.dtype == np.float32 or policy.spaces.discrete
    for method in (policy.log_probs, policy.grad_log_probs):
        assert method(params, states, actions).dtype == np.float32
        assert method(params.astype(int), states.astype(int), actions).dtype == np.float64


@pytest.mark.parametrize(
    ("policy", "params", "score"),
    [(LogisticPolicy(1), [5000.0], [-1]), (SoftmaxPolicy(1, 2), [0, 5000.0], [1, -1])],
)
def test_an_action_at_odds_of_e_to_the_5000_has_its_exact_log_prob_and_score(policy, params, score):
    assert policy.log_probs(params, [1], 0) == -5000
    assert policy.grad_log_probs(params, [1], 0).tolist() == score


@every_policy
def test_a_wrong_shape_is_named_and_never_broadcast(policy):
    params, states, actions = case(policy)
    for name, arguments in {
        "params": (params[:1], states, actions),
        "states": (params, states[..., :1], actions),
        "actions": (params, states, actions[..., :1]),
        "mask": (params, states, actions, np.ones(5)),
    }.items():
        with pytest.raises(ValueError, match=f"^{name} has shape"):
            policy.log_probs(*arguments)


@pytest.mark.parametrize("action", [-1, 3, 0.5, np.nan])
def test_an_action_that_is_no_choice_is_refused(action):
    with pytest.raises(ValueError, match="actions must be whole numbers from 0 to 2"):
        SoftmaxPolicy(1, 3).log_probs(np.zeros(3), [[1]], [action])


@pytest.mark.parametrize("std", [0, -1, np.inf, np.nan])
def test_a_width_that_gives_no_density_is_refused(std):
    with pytest.raises(ValueError, match=r"^std must"):
        GaussianPolicy(1, 1, std=std)


@pytest.mark.parametrize("spaces", [Spaces(3, 2, True), Spaces(3, 5, True), Spaces(3, 2, False)])
def test_linear_policy_has_the_spaces_asked_for(spaces):
    assert linear_policy(spaces).spaces == spaces
