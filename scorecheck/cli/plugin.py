"""The pytest plugin. pytest loads this module in every run, so all else waits for `--scorecheck`."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("scorecheck").addoption(
        "--scorecheck",
        action="store_true",
        help="Also run the documents and audits that [tool.scorecheck] in pyproject.toml lists.",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("scorecheck"):
        config.addinivalue_line("markers", "scorecheck: a document or audit from [tool.scorecheck]")
        config.pluginmanager.import_plugin("scorecheck.cli.items")
