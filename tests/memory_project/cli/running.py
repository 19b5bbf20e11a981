"""Commands run in this process, on the test run's own database."""

import json

from click.testing import CliRunner

from memory_project.cli import main


def recalld(*arguments, status=0, typed=None):
    result = CliRunner().invoke(main, [str(each) for each in arguments], input=typed, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def recalld_json(*arguments, status=0):
    return json.loads(recalld(*arguments, "--json", status=status).stdout)
