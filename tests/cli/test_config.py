"""Reading `[tool.scorecheck]`."""

from pathlib import Path

import pytest

from scorecheck import ScorecheckError
from scorecheck.cli.config import load_gate
from tests.docs.pages import ROOT, blocks_of

CLEAN = """\
[tool.scorecheck]
documents = ["paper/théorie.md"]
audits = [{ target = "grpo.py:advantages", expect = ["group-std"], time-major = true }]
"""
TABLES = """\
[project]
name = "theirs"   # with a comment

[tool."scorecheck"]
documents = [
\t'paper\\théorie.md',
]

[[tool.scorecheck.audits]]
target = 'grpo.py:advantages'
expect = "group-std"
time_major = true
"""
DOTTED = """\
[tool]
scorecheck.documents.path = "./paper/théorie.md"
scorecheck.audits = { target = "grpo.py:advantages", expect = ["group-std"], time-major = true }"""


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        TABLES.encode(),
        DOTTED.encode(),
    ],
    ids=["clean", "byte-order mark", "CRLF", "arrays of tables", "dotted keys"],
)
def test_a_file_as_people_save_it_means_the_same_as_the_clean_one(project, saved):
    (project / "pyproject.toml").write_bytes(saved)
    document, audit = load_gate().tasks
    assert document.paths == (Path("paper/théorie.md"),)
    assert (audit.target, audit.options.expect) == ("grpo.py:advantages", ("group-std",))
    assert audit.options.time_major


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CLEAN.encode("utf-16"), "must be saved as UTF-8"),
        (CLEAN.encode("cp1252"), "must be saved as UTF-8"),
        (CLEAN.replace('"grpo', "“grpo").encode(), "line 3"),
        (CLEAN.replace("documents ", "documents\xa0").encode(), r"line 2.*documents\\xa0="),
        (CLEAN.replace("tool.scorecheck", "scorecheck").encode(), r"has \[tool.scorecheck\]"),
        (CLEAN.replace("[tool.scorecheck]", "[[tool.scorecheck]]").encode(), "Expected a table"),
    ],
    ids=["UTF-16", "Windows-1252", "curly quote", "no-break space", "no tool prefix", "double brackets"],
)
def test_a_file_that_is_no_gate_gets_its_cause(project, saved, cause):
    (project / "pyproject.toml").write_bytes(saved)
    with pytest.raises(ScorecheckError, match=cause):
        load_gate()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('document = ["a.md"]', "Unknown key 'document'. Did you mean 'documents'?"),
        (
            'audits = ["a.py:f", { target = "a.py:g", expct = [] }]',
            "entry 2 of `audits`: Unknown key 'expct'",
        ),
        ('documents = [{ path = "a.md", kind = "loss" }]', "Unknown key 'kind'"),
        ('audits = [{ target = "a.py:f", kind = "advantages" }]', "Did you mean 'advantage'?"),
        ('audits = [{ kind = "loss" }]', "exactly one of a target, a library and a script"),
        ('audits = [{ target = "a.py:f", only = "gae" }]', "apply to the audit of a library"),
        ('audits = [{ target = "a.py:f", gamma = true }]', "`gamma` must be a number"),
        ('audits = [{ target = "a.py:f", expect = [1] }]', "`expect` must be a list of strings"),
        ('strict = "false"', "`strict` must be true or false"),
        ("allow-undecided = false\nallow_undecided = true", "given twice"),
        ('documents = [""]', "needs a `path`"),
        ("documents = [3]", "Expected a table"),
    ],
)
def test_a_wrong_key_or_value_is_an_error_that_names_it(gate, body, cause):
    gate(body)
    with pytest.raises(ScorecheckError, match=r"^pyproject.toml, \[tool.scorecheck\]") as raised:
        load_gate()
    assert cause in str(raised.value)


def test_paths_start_at_the_file_even_from_a_subproject(project, gate, monkeypatch):
    gate('documents = ["[tf]*.md", "missing*.md"]\ndeclare = "macros.tex"')
    (project / "inner").mkdir()
    (project / "inner/pyproject.toml").write_text("[tool.ruff]\n")
    monkeypatch.chdir(project / "inner")
    found, missing = load_gate().tasks
    assert found.paths == (project / "false.md", project / "true.md")
    assert found.declare == (project / "macros.tex",)
    assert missing.paths == (project / "missing*.md",)


def test_a_flag_outranks_an_entry_which_outranks_the_table(gate):
    gate('timeout = 5\naudits = ["a.py:f", { target = "a.py:g", timeout = 7 }]')
    assert [task.options.timeout for task in load_gate().tasks] == [5, 7]
    assert [task.options.timeout for task in load_gate(timeout=9).tasks] == [9, 9]


def test_the_manuals_settings_are_valid(project):
    examples = [block.text for block in blocks_of(ROOT / "docs/gating.md") if block.language == "toml"]
    for text, entries in zip(examples, (2, 4), strict=True):
        (project / "pyproject.toml").write_text(text)
        assert len(load_gate().tasks) == entries
