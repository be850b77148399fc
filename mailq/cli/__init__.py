"""The command line. Each module of `commands` is one command, imported only when it is run."""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path
from typing import Any

import click

from mailq import __version__
from mailq.cli.base import common_options, remember
from mailq.cli.output import escaped, escaping
from mailq.errors import DeliveryError, MailqError, StoreError
from mailq.runtime.memory import collect_less

_COMMANDS = Path(__file__).with_name("commands")
# These clean their own lines, since doctor prints in colour, and so may the jobs that a worker runs.
_IN_COLOUR = ("doctor", "worker")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name.removesuffix(".py") for name in os.listdir(_COMMANDS) if not name.startswith(("_", ".")))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(importlib.import_module(f"mailq.cli.commands.{cmd_name}"), cmd_name)
        command.short_help = command.get_short_help_str(limit=200)  # click would cut the sentence off at the margin
        return command

    def main(self, *args: Any, **kwargs: Any) -> Any:
        with escaping():
            return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MailqError as error:
            click.echo(escaped(f"mailq: {error}"), err=True)
            ctx.exit(1 if isinstance(error, (StoreError, DeliveryError)) else 2)


@click.group(
    "mailq",
    cls=_Commands,
    invoke_without_command=True,
    params=common_options(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="mailq")
@click.pass_context
def cli(ctx: click.Context, app: tuple[str, ...], env_file: str | None) -> None:
    """Send mail through a durable queue, and run background jobs. With no command, shows the status."""
    remember(ctx, app, env_file)
    if ctx.invoked_subcommand in _IN_COLOUR:
        ctx.with_resource(escaping(on=False))
    if ctx.invoked_subcommand is None:
        from mailq.cli.commands.status import status

        with status.make_context("status", [], parent=ctx) as child:
            status.invoke(child)


def main() -> None:
    collect_less()
    usual_hook = sys.excepthook

    def print_traceback(*error: Any) -> None:
        with escaping():
            usual_hook(*error)

    sys.excepthook = print_traceback
    cli(prog_name="mailq")
