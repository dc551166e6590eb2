"""`--output` never overwrites an input, and never leaves half a file."""

import json
import os
import resource
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from scorecheck.cli.output import write


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "check true.md -o true.md",
        "check true.md -o ./symbolic",
        "check true.md -o hard",
        "check . -o false.md",
        "check true.md missing.md -o true.md",
        "check true.md --declare prose.md -o prose.md",
        "check -o true.md",
        "check -o pyproject.toml",
        "audit functions.py:plain --kind advantage -o functions.py",
        "audit functions:plain --kind advantage -o functions.py",
        "compare functions.py:plain functions.py:plain --world prose.md -o prose.md",
        "audit --script functions.py -o prose.md -- --settings=prose.md",
    ],
)
def test_an_input_is_never_overwritten(project, gate, run, line):
    gate('documents = ["true.md"]')
    (project / "symbolic").symlink_to("true.md")
    (project / "hard").hardlink_to("true.md")
    before = contents(project)
    result = run(line)
    assert result.exit_code == 2
    assert "would overwrite" in result.stderr
    assert contents(project) == before


def test_a_missing_folder_is_refused_before_the_work_starts(run):
    result = run("audit functions.py:hangs --kind advantage -o no/report.json")
    assert (result.exit_code, result.stderr) == (
        2,
        "Error: Cannot write no/report.json: there is no folder no.\n",
    )


def test_the_suffix_chooses_the_format_and_the_exit_code_is_kept(project, run):
    for name in ("report.json", "report.xml", "report.sarif", "report.html"):
        result = run(f"check false.md -o {name}")
        assert (result.exit_code, result.stdout) == (1, "")
        assert result.stderr == f"Failed: 1 proved, 1 refuted. See {name}\n"
    assert json.loads((project / "report.json").read_bytes())["schema"] == 1
    assert json.loads((project / "report.sarif").read_bytes())["version"] == "2.1.0"
    assert ElementTree.parse(project / "report.xml").getroot().get("failures") == "1"
    assert (project / "report.html").read_bytes().startswith(b"<!DOCTYPE html>")


def test_a_write_that_fails_halfway_leaves_the_old_report_whole(project):
    (project / "report.txt").write_text("old")
    before = contents(project)
    done = subprocess.run(
        [sys.executable, "-B", "-m", "scorecheck", "check", "false.md", "-o", "report.txt"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)),
    )
    assert (done.returncode, done.stderr) == (2, "Error: Cannot write report.txt: File too large.\n")
    assert contents(project) == before


def test_a_replaced_report_keeps_its_permissions_and_its_links(project):
    report, link = project / "report.txt", project / "latest.txt"
    report.touch(mode=0o600)
    link.symlink_to(report)
    write("new", link)
    assert link.is_symlink()
    assert (report.read_text(), report.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_named_pipe_is_written_to_and_not_replaced(project):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write("θ", project / "pipe")
        assert reader.read() == "θ".encode()


def test_a_reader_that_leaves_early_is_no_finding(project):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "scorecheck", "explain", "nothing-checked"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
