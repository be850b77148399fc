"""What `mailq --help` tells a newcomer."""

import click
from click.testing import CliRunner

from mailq.cli import cli


def test_no_commands_summary_is_cut_off():
    context = click.Context(cli)
    groups = [name for name in cli.list_commands(context) if isinstance(cli.get_command(context, name), click.Group)]
    for command in [[], *([name] for name in groups)]:
        listing = CliRunner().invoke(cli, [*command, "--help"], terminal_width=78).output.partition("Commands:")[2]
        assert listing and "..." not in listing, command
