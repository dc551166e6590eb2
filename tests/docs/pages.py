"""Runs the examples in README.md and docs/.

    python tests/docs/pages.py [PAGE...] [--libraries]

prints a line for each example, and the real output of any that fails. It changes no file: examples run in
a scratch copy of the repository.

- A page's `python` blocks are one script. Any `test_` function that it defines is then called.
- The `$ ` lines of a `console` block share a shell. Each line shown under one must occur in its output,
  where `...` stands for anything.
- A block after the line `<!-- libraries -->` runs only with `--libraries`.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

_CALL_TESTS = """
for _name, _test in list(globals().items()):
    if _name.startswith("test_") and callable(_test):
        _test()
"""
# Ends each command's output with its status, and leaves that status in `$?` for the next.
_END_OF_COMMAND = '\n_status=$?; printf "\\0%d\\0" $_status; (exit $_status)\n'


@dataclass(frozen=True)
class Block:
    language: str
    line: int
    """Of the first line inside the fence."""
    text: str
    needs_libraries: bool


@dataclass(frozen=True)
class Outcome:
    line: int
    example: str
    fault: str | None


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    lines = ["", *text.split("\n")]
    return [
        Block(
            language=token.info.strip().partition(" ")[0],
            line=token.map[0] + 2,
            text=token.content,
            needs_libraries=lines[token.map[0]].strip() == "<!-- libraries -->",
        )
        for token in MarkdownIt().parse(text)
        if token.type == "fence"
    ]


def examples_of(page, *, libraries):
    return [
        block
        for block in blocks_of(page)
        if block.language in ("python", "console") and block.needs_libraries == libraries
    ]


def copy_repository(destination):
    ignored = shutil.ignore_patterns(".git", ".venv", ".*_cache", ".hypothesis", "dist")
    return shutil.copytree(ROOT, destination, ignore=ignored)


def run_page(page, *, libraries):
    """Yield the outcome of each of a page's examples that do, or that do not, need libraries."""
    examples = examples_of(page, libraries=libraries)
    with tempfile.TemporaryDirectory() as scratch:
        folder = copy_repository(Path(scratch).resolve() / "repository")
        if python := [block for block in examples if block.language == "python"]:
            shared = [
                block
                for block in blocks_of(page)
                if block.language == "python"
                and block.line <= python[-1].line
                and (libraries or not block.needs_libraries)
            ]
            yield _run_python(shared, folder)
        for block in examples:
            if block.language == "console":
                yield from _run_console(block, folder)


def _run(command, folder):
    settings = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(folder),  # so that reports name the package's files as they do in a checkout
        "NO_COLOR": "1",
        "GITHUB_WORKSPACE": str(folder),
    }
    return subprocess.run(
        command,
        cwd=folder,
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def _run_python(blocks, folder):
    source = ""
    for block in blocks:  # Each line keeps its number, so a traceback points into the page.
        source += "\n" * (block.line - 1 - source.count("\n")) + block.text
    script = folder / "page.py"
    script.write_text(source + _CALL_TESTS, encoding="utf-8")
    done = _run([sys.executable, script.name], folder)
    script.unlink()
    if done.returncode == 0:
        return Outcome(blocks[0].line, f"{len(blocks)} of Python", None)
    frames = [int(line) for line in re.findall(r'page\.py", line (\d+)', done.stdout)]
    return Outcome(frames[-1] if frames else blocks[0].line, "Python", done.stdout or "It died.")


def _run_console(block, folder):
    commands = list(re.finditer(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE))
    if not commands:
        yield Outcome(block.line, "console", "The block has no `$ ` line. Mark it as text.")
        return
    done = _run(["bash", "-c", "".join(command[1] + _END_OF_COMMAND for command in commands)], folder)
    parts = done.stdout.split("\0")
    finished = list(zip(parts[::2], map(int, parts[1::2]), strict=False))
    for index, command in enumerate(commands):
        output, status = finished[index] if index < len(finished) else (parts[-1], -1)
        fault = _fault(command[1], command[2], output, status)
        line = block.line + block.text.count("\n", 0, command.start())
        yield Outcome(line, f"$ {command[1]}", fault and f"{fault}\nIt printed:\n{output}")


def _fault(command, shown, output, status):
    real = [" ".join(line.split()) for line in output.splitlines()]
    for line in shown.splitlines():
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
        if not any(re.search(pattern, candidate) for candidate in real or [""]):
            return f"It did not print: {line}"
    if "Traceback (most recent call last)" in output and "Traceback" not in shown:
        return "It crashed."
    is_verdict = status in (1, 3) and (shown.strip() or command.startswith("scorecheck "))
    if status and not is_verdict and not (status == 2 and "Error" in shown):
        return f"It exited with {status}."
    return None


def main(arguments):
    libraries = "--libraries" in arguments
    failed = False
    for page in [Path(name) for name in arguments if name != "--libraries"] or PAGES:
        for outcome in run_page(page, libraries=libraries):
            verdict = "FAILED" if outcome.fault else "ok"
            print(f"{os.path.relpath(page)}:{outcome.line}: {verdict}  {outcome.example}", flush=True)
            if outcome.fault:
                print(outcome.fault)
                failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
