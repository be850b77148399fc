from __future__ import annotations

import click

from mailq.admin import migrate as migration
from mailq.cli.base import AppCommand
from mailq.runtime.app import current


@click.command(cls=AppCommand)
@click.option("--sql", "print_only", is_flag=True, help="Print the statements that the database needs; run nothing.")
def migrate(print_only: bool) -> None:
    """Make or upgrade the store's tables, for an app whose database user may not."""
    app = current()
    if print_only:
        click.echo(migration.migration_script(app.settings.store_url, lambda: app.store))
    else:
        click.echo(migration.migrate(app.store))
