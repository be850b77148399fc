"""What every command does first: find the settings and import the user's app."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

from mailq.cli import logs
from mailq.jobs.heartbeat import has_worker
from mailq.jobs.store import Store
from mailq.runtime.app import current, import_modules

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def common_options() -> list[click.Parameter]:
    return [
        click.Option(["--app"], multiple=True, metavar="MODULE", help="Import this first (default: QUEUE_APP)."),
        click.Option(["--env-file"], metavar="PATH", help="Use this .env; its folder is the home folder."),
    ]


def remember(ctx: click.Context, app: tuple[str, ...], env_file: str | None) -> None:
    """The common options may stand before the command or after it."""
    ctx.meta["mailq.app"] = (*ctx.meta.get("mailq.app", ()), *(name for item in app for name in item.split(",")))
    if env_file:
        os.environ["MAILQ_ENV_FILE"] = str(Path(env_file).expanduser().absolute())


def app_modules() -> tuple[str, ...]:
    """The modules that the running command has imported for the user."""
    modules: tuple[str, ...] = click.get_current_context().meta["mailq.app"]
    return modules


class Command(click.Command):
    """Use as `@click.command(cls=Command)`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += common_options()

    def invoke(self, ctx: click.Context) -> Any:
        from mailq.settings.envfile import find_app

        remember(ctx, ctx.params.pop("app"), ctx.params.pop("env_file"))
        logs.start(ctx.params.get("quiet", False), as_json=ctx.params.get("log_format") == "json")
        # Before the settings are checked, since the app may complete them with configure().
        folder, configured = find_app()
        ctx.meta["mailq.app"] = ctx.meta["mailq.app"] or configured
        import_modules(app_modules(), folder)
        if not app_modules():
            ctx.meta["mailq.app"] = current().settings.queue_app
            import_modules(app_modules(), current().settings.app_folder)
        return super().invoke(ctx)


def existing_store() -> Store:
    """The store. In the wrong folder, where cron starts, this raises: an empty queue would hide the mistake."""
    return current().store


def warn_if_no_worker(store: Store) -> None:
    """For a command that has just queued something."""
    if not has_worker(store):
        click.echo("mailq: no worker has been seen lately; queued jobs wait until `mailq worker` runs", err=True)
