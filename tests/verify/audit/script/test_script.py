"""Training scripts in several styles, each right as it stands, and each with bugs planted by one edit."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import scorecheck
from scorecheck.errors import ScorecheckError

pytestmark = pytest.mark.libraries

ROOT = Path(__file__).parents[4]
SCRIPTS = {path.stem: path for path in (Path(__file__).parent / "data").glob("*.py")}
SCRIPTS["ppo"] = ROOT / "examples/scripts/ppo.py"
SHORT = {"ppo": ["--num-steps", "32"]}

NO_BOOTSTRAP = ("np.flatnonzero(truncated & ~terminated)", "[]")
DEFAULT_AUTORESET = (", autoreset_mode=gym.vector.AutoresetMode.SAME_STEP", "")
EVERY_STEP = ("late, ~resetting))", "late, resetting | True))")
A2C_TRUNCATION = ("torch.tensor(~terminated)", "torch.tensor(~ended)")
JOINT_HEAD = [
    (
        "actor, critic = network(width, envs.single_action_space.n), network(width, 1)",
        "net = network(width, 3); actor, critic = lambda x: net(x)[..., :2], lambda x: net(x)[..., 2]",
    ),
    ("[*actor.parameters(), *critic.parameters()]", "net.parameters()"),
]
HALVED_INPUTS = [
    ("actor(next_obs)", "actor(next_obs / 2)"),
    ("critic(next_obs)", "critic(next_obs / 2)"),
    ("(b_obs[batch])", "(b_obs[batch] / 2)"),
]


def window(steps):
    """Edits that give a2c.py long rollouts, and returns that look this many steps ahead."""
    returns = f"""    gamma, totals = 0.9, []
    for t in range(32):
        ahead = outcomes[t : t + {steps}]
        running = ahead[-1][2]
        for reward, ended, beyond in reversed(ahead):
            running = reward + gamma * torch.where(ended, beyond, running)
        totals.append(running)
    totals = torch.stack"""
    return [("range(5)", "range(32)"), ("    totals = torch.stack", returns)]


@pytest.fixture
def edited(tmp_path):
    def write(name, *edits):
        text = SCRIPTS[name].read_text()
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        path = tmp_path / f"{name}.py"
        path.write_text(text)
        return path

    return write


@pytest.fixture
def audit(edited):
    def run(name, *edits, **options):
        options.setdefault("script_args", SHORT.get(name, []))
        return scorecheck.audit(script=str(edited(name, *edits)), **options)

    return run


def codes(result):
    return {finding.code for finding in result.findings}


@pytest.mark.parametrize("name", sorted(SCRIPTS))
def test_a_script_that_follows_the_definitions_passes(audit, name):
    result = audit(name)
    assert result.passed and not result.findings
    assert result.matches == (("whitened",) if name == "single_env" else ())


@pytest.mark.parametrize(
    ("name", "edits"),
    [
        ("ppo", JOINT_HEAD),
        ("ppo", [*JOINT_HEAD, ("net(x)[..., 2]", "net(x).split([2, 1], -1)[1]")]),
        ("ppo", [*HALVED_INPUTS, ('["final_obs"][i]', '["final_obs"][i] / 2')]),
        ("a2c", [("range(5)", "range(1)")]),
        ("a2c", [("range(5)", "range(2)")]),
        ("a2c", window(4)),
        ("a2c", window(13)),
        ("no_critic", [("-log_probs[t]", "-(gamma**t) * log_probs[t]")]),
    ],
)
def test_a_script_in_another_right_style_passes(audit, name, edits):
    result = audit(name, *edits)
    assert (result.verdict, result.findings) == ("unbiased", ())


def test_a_critic_that_starts_at_zero_and_cannot_be_scripted_hides_no_bug(audit):
    matrix = ("nn.Linear(16, 1)", "nn.ParameterList([torch.zeros(16, 1)]); value = lambda x: x @ worth[0]")
    assert audit("a2c", ("worth(", "value("), matrix, A2C_TRUNCATION).verdict == "undecided"


def test_a_hand_written_density_is_not_taken_for_a_critic(audit):
    density = ("policy.log_prob(action)", "-((action - policy.mean) ** 2) / 2")
    assert audit("no_critic", density).verdict == "undecided"


BUGS = [
    ("ppo", [*JOINT_HEAD, NO_BOOTSTRAP], {"truncation-as-termination"}),
    ("ppo", HALVED_INPUTS, {"differs-from-definition"}),
    ("ppo", [("= advantages.flatten()", "= advantages.T.flatten()")], {"misaligned-steps"}),
    ("no_critic", [("insert(0, total)", "append(total)")], {"misaligned-steps"}),
    ("one_step", [("(not terminated)", "(not done)")], {"truncation-as-termination"}),
    ("a2c", [("range(5)", "range(2)"), A2C_TRUNCATION], {"truncation-as-termination"}),
    ("a2c", [*window(4), A2C_TRUNCATION], {"truncation-as-termination"}),
    ("ppo", [NO_BOOTSTRAP], {"truncation-as-termination"}),
    ("ppo", [("1 - dones[t + 1]", "1 - dones[t]")], {"flags-off-by-one"}),
    ("ppo", [("dones[t + 1]", "dones[min(t + 2, args.num_steps - 1)]")], {"flags-off-by-one"}),
    ("ppo", [NO_BOOTSTRAP, DEFAULT_AUTORESET], {"truncation-as-termination", "reset-step-trained"}),
    ("ppo", [('info["final_obs"][i]', "observed[i]")], {"crosses-episodes"}),
    ("ppo", [("truncated & ~terminated", "truncated")], {"both-flags"}),
    ("ppo", [("alive * trace", "trace")], {"crosses-episodes"}),
    ("ppo", [("1 - next_done, critic(next_obs).flatten()", "1 - next_done, values[t]")], {"stale-bootstrap"}),
    ("ppo", [("1 - next_done, critic(next_obs).flatten()", "1 - next_done, 0")], {"missing-bootstrap"}),
    ("ppo", [("alive, next_value = 1 - next_done,", "alive, next_value = 1,")], {"crosses-episodes"}),
    ("ppo", [("args.gamma * args.gae_lambda * alive", "args.gae_lambda * alive")], {"wrong-trace-decay"}),
    (
        "ppo",
        [("1 - dones[t + 1], values[t + 1]", "1 - dones[t + 1], values[t]")],
        {"differs-from-definition"},
    ),
    ("ppo", [("= advantages + values", "= advantages")], {"advantages-as-targets"}),
    (
        "ppo",
        [("= advantages + values", "= advantages / advantages.std() + values")],
        {"differs-from-definition"},
    ),
    ("ppo", [("= advantages.flatten(), returns", "= returns.flatten(), returns")], {"targets-as-advantages"}),
    ("next_step", [EVERY_STEP], {"reset-step-trained"}),
    (
        "next_step",
        [("        steps = []\n", "        steps = []\n        resetting &= False\n")],
        {"reset-step-trained"},
    ),
    ("next_step", [("loss(v, goal[real])", "loss(agent(xs)[1], goal)")], {"reset-step-trained"}),
    ("next_step", [("after * ~deads", "after * ~(deads | lates)")], {"truncation-as-termination"}),
    ("next_step", [("after * ~deads", "after")], {"terminal-bootstrap"}),
    ("next_step", [("~(deads[t] | lates[t])", "~deads[t]")], {"crosses-episodes"}),
    ("next_step", [("late, ~resetting))", "late, ~resetting & ~late))")], {"drops-truncated-step"}),
    ("single_env", [("0.0 if terminated else critic(state).item()", "0.0")], {"truncation-as-termination"}),
    (
        "single_env",
        [("0.0 if terminated else critic(state).item()", "critic(state).item()")],
        {"terminal-bootstrap"},
    ),
    ("a2c", [A2C_TRUNCATION], {"truncation-as-termination"}),
    ("a2c", [("torch.where(ended, beyond, running)", "running")], {"crosses-episodes"}),
    ("reinforce", [("0.0 if terminated else", "0.0 if done else")], {"truncation-as-termination"}),
]


@pytest.mark.parametrize(("name", "edits", "causes"), BUGS)
def test_a_planted_bug_is_reported_with_its_cause(audit, name, edits, causes):
    result = audit(name, *edits)
    assert (result.verdict, result.passed) == ("biased", False)
    assert codes(result) == causes


@pytest.mark.parametrize(
    ("edits", "code"),
    [
        (
            [("= advantages.flatten(), returns", "= advantages.T.flatten()[torch.randperm(128)], returns")],
            "script-other-estimator",
        ),
        ([("policy_loss = -torch", "policy_loss = torch")], "script-unreadable"),
        ([("torch.tensor(reward)", "torch.tensor(reward).sign()")], "script-other-estimator"),
        ([("gym.make(args.env_id)", "gym.envs.classic_control.CartPoleEnv()")], "script-no-update"),
        ([("args.total_steps //", "0 //")], "script-no-update"),
    ],
)
def test_a_script_that_cannot_be_read_is_undecided_and_told_why(audit, edits, code):
    result = audit("ppo", ("import argparse", "import argparse, gymnasium.envs.classic_control"), *edits)
    assert (result.verdict, result.passed) == ("undecided", False)
    assert codes(result) == {code}


@pytest.mark.parametrize(
    "log_probs",
    [
        "policy.logits[torch.arange(len(batch)), b_actions[batch]]",
        "-nn.functional.cross_entropy(policy.logits, b_actions[batch], reduction='none')",
    ],
)
def test_the_loss_is_traced_however_log_probabilities_are_picked_and_through_dropout(audit, log_probs):
    dropout = ("nn.Linear(64, outputs)", "nn.Dropout(), nn.Linear(64, outputs)")
    result = audit("ppo", ("policy.log_prob(b_actions[batch])", log_probs), dropout)
    assert result.passed and len(result.untested) == 1


def test_an_accepted_practice_or_precondition_passes_and_hides_no_other_bug(audit):
    drop = ("late, ~resetting))", "late, ~resetting & ~late))")
    assert audit("next_step", drop, expect="drops-truncated-step").passed
    assert not audit("next_step", drop, ("after * ~deads", "after"), expect="drops-truncated-step").passed
    assert not audit("next_step", expect="drops-truncated-step").passed
    assert audit("ppo", NO_BOOTSTRAP, assume="no-truncation").passed
    assert not audit("single_env", strict=True).passed


def test_named_variables_are_the_ones_judged_and_a_wrong_name_is_refused(audit):
    result = audit("next_step", variables={"advantages": "psi", "returns": "goal", "lam": "cfg.lmbda"})
    assert result.passed and result.details["variables"] == {"advantages": "psi", "returns": "goal"}
    assert not audit("next_step", variables={"advantages": "errors"}).passed
    with pytest.raises(ScorecheckError, match="Did you mean 'psi'"):
        audit("next_step", variables={"advantages": "psis"})


def test_an_environment_that_is_not_installed_is_scripted_all_the_same(audit):
    assert audit("next_step", script_args=["Absent-v0"]).passed


def test_the_script_overwrites_none_of_the_users_files_and_leaves_no_patch_behind(
    audit, tmp_path, monkeypatch
):
    import gymnasium
    import torch

    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.json").write_text("real")
    before = gymnasium.make, torch.save, torch.distributions.Normal.log_prob
    writes = f"open('log.json', 'w').close(); torch.save(1, {str(tmp_path / 'log.json')!r}); print("
    assert audit("ppo", ("print(", writes)).passed
    assert (tmp_path / "log.json").read_text() == "real"
    assert (gymnasium.make, torch.save, torch.distributions.Normal.log_prob) == before


def test_a_script_that_fails_or_cannot_start_never_passes(audit):
    raised = audit("ppo", ("returns = advantages + values", "returns = 1 / 0"))
    assert raised.verdict == "error" and "ZeroDivisionError" in raised.findings[0].message
    assert audit("ppo", ("returns = advantages + values", "raise SystemExit(3)")).verdict == "error"
    with pytest.raises(ScorecheckError, match="unrecognized arguments: --nothing"):
        audit("ppo", script_args=["--nothing"])
    with pytest.raises(ScorecheckError, match="imports absent_module"):
        audit("ppo", ("import argparse", "import absent_module"))


def test_the_command_passes_arguments_to_the_script_and_exits_1_on_a_bug(edited):
    command = ["audit", "--format", "json", "--script", edited("ppo", NO_BOOTSTRAP), "--", "--gamma", "0.5"]
    run = subprocess.run([sys.executable, "-m", "scorecheck", *command], capture_output=True, text=True)
    (result,) = json.loads(run.stdout)["results"]
    assert run.returncode == 1 and "gamma 0.5" in result["findings"][0]["case"]
