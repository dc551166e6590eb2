import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

from scorecheck.errors import ScorecheckError
from scorecheck.verify import strategies

searching = settings(max_examples=1000, phases=[Phase.generate, Phase.shrink])


@given(strategies.enumerations(layouts=strategies.layouts(truncation=True, off_policy=True)))
def test_an_enumeration_holds_each_ordered_batch_once_with_total_probability_1(batches):
    assert batches.probability.sum() == pytest.approx(1)
    assert len(np.unique(batches.index, axis=0)) == len(batches.rows.probability) ** batches.shape[0] <= 500


@given(st.data(), strategies.worlds(max_states=2, max_actions=4, max_parameters=1, deterministic=True))
def test_a_policy_keeps_its_world_and_the_actions_on_offer(data, world):
    other = data.draw(strategies.policies(world))
    assert np.all(world.chance.shape <= np.array((2, 4, 1))) and world.features.shape[-1] == 1
    assert other.reward is world.reward
    assert np.array_equal(other.logits > -50, world.chance.any(axis=-1))


@given(strategies.batches("rewards", "mask", "gamma", min_size=2, max_size=3))
def test_a_batch_holds_the_named_inputs(batch):
    assert list(batch) == ["rewards", "mask", "gamma"]
    assert len(batch["rewards"]) in (2, 3)
    assert not batch["rewards"][batch["mask"] == 0].any()


def test_an_unknown_input_is_named():
    with pytest.raises(ScorecheckError, match="no input named 'dones'"):
        find(strategies.batches("dones"), bool, settings=settings(phases=[Phase.generate]))


def test_a_batch_shrinks_to_one_truncated_step():
    small = {"worlds": strategies.worlds(max_states=1, max_actions=2, max_parameters=1), "max_size": 2}
    batches = strategies.batches("rewards", "truncated", layouts=strategies.layouts(truncation=True), **small)
    batch = find(batches, lambda batch: (batch["rewards"] * batch["truncated"]).any(), settings=searching)
    assert batch["rewards"].shape == (1, 1) and batch["rewards"].item() == 1


def test_a_failing_world_is_printed_as_a_call_that_builds_a_fair_coin():
    @given(strategies.worlds())
    def rewards_are_never_positive(world):
        assert world.reward.max() <= 0

    with pytest.raises(AssertionError) as failure:
        rewards_are_never_positive()
    printed = "".join("".join(failure.value.__notes__).split())
    assert "world(table=[[[(1.0,None,0)],[(1.0,None,1)]]],start=[1.0],logits=[[0.0,0.0]]," in printed
