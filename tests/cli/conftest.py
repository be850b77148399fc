import json
import logging

import pytest
from click.testing import CliRunner

from mailq.cli import cli


@pytest.fixture
def mailq():
    """Runs a command in this process. With `--json`, gives what it printed as data."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    log = logging.getLogger("mailq")
    before = log.handlers[:], log.level, log.propagate
    yield run
    log.handlers, log.propagate = before[0], before[2]
    log.setLevel(before[1])
