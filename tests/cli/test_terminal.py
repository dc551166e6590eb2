"""Colour, progress and completion, on a real terminal and in a real shell."""

import contextlib
import io
import os
import pty
import subprocess
import sys
import time
from pathlib import Path

import pytest

from scorecheck.cli import progress
from scorecheck.cli.output import wants_colour


@contextlib.contextmanager
def terminal():
    """Yield a stream that is a terminal, and the descriptor from which to read its screen."""
    screen, device = pty.openpty()
    with open(screen, "rb"), open(device, "w", encoding="utf-8") as stream:
        yield stream, screen


@pytest.mark.parametrize(
    ("choice", "environment", "on_a_terminal", "in_a_pipe"),
    [
        ("auto", {}, True, False),
        ("auto", {"NO_COLOR": "1"}, False, False),
        ("auto", {"NO_COLOR": ""}, True, False),
        ("auto", {"TERM": "dumb"}, False, False),
        ("auto", {"FORCE_COLOR": "1"}, True, True),
        ("auto", {"FORCE_COLOR": "1", "NO_COLOR": "1"}, False, False),
        ("always", {"NO_COLOR": "1"}, True, True),
        ("never", {}, False, False),
    ],
)
def test_colour_follows_the_flag_then_no_color_then_the_stream(
    monkeypatch, choice, environment, on_a_terminal, in_a_pipe
):
    for name, value in ({"TERM": "xterm"} | environment).items():
        monkeypatch.setenv(name, value)
    with terminal() as (stream, _), contextlib.redirect_stdout(stream):
        assert wants_colour(choice) == on_a_terminal
    with contextlib.redirect_stdout(io.StringIO()):
        assert wants_colour(choice) == in_a_pipe


def test_the_command_colours_only_what_was_asked_for(project, run, monkeypatch):
    assert "\x1b" not in run("check false.md").output
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[31m" in run("check false.md").stdout
    run("check false.md -o report.txt")
    assert b"\x1b" not in (project / "report.txt").read_bytes()


def test_long_work_draws_a_bar_on_a_terminal_with_the_users_text_as_text(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "SECONDS_BEFORE_A_BAR", 0)
    drawn = b""
    with (
        terminal() as (stream, screen),
        contextlib.redirect_stderr(stream),
        progress.showing_progress("starting") as report,
    ):
        report("[red]a\x07.md", 3, 4)
        while b"75%" not in drawn:
            drawn += os.read(screen, 4096)
            assert len(drawn) < 50_000
    assert rb"[red]a\x07.md" in drawn


def test_long_work_writes_plain_lines_to_a_log_and_quick_work_none(monkeypatch):
    with contextlib.redirect_stderr(io.StringIO()) as log:
        with progress.showing_progress("quick") as report:
            report("quick", 1, 2)
        assert log.getvalue() == ""
        monkeypatch.setattr(progress, "SECONDS_BETWEEN_LOG_LINES", 0.01)
        with progress.showing_progress("starting") as report:
            report("notes.md", 3, 4)
            while "scorecheck: notes.md (3/4)\n" not in log.getvalue():
                time.sleep(0.01)
                assert len(log.getvalue()) < 5000


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("co", "compare completion"),
        ("audit --kind ad", "advantage"),
        ("check --format j", "json junit"),
        ("explain nothing-c", "nothing-checked"),
    ],
)
def test_bash_completes_with_the_script_that_the_command_prints(run, typed, offered):
    script = f"""{run("completion bash").stdout}
        COMP_WORDS=(scorecheck {typed}); COMP_CWORD={len(typed.split())}
        _scorecheck_completion "$0"; echo "${{COMPREPLY[*]}}"
    """
    command = ["bash", "-c", script, Path(sys.executable).with_name("scorecheck")]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == offered
