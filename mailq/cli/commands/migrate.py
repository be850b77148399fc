from __future__ import annotations

import click

from mailq.admin import migrate as migration
from mailq.cli.base import AppCommand
from mailq.runtime.app import current


@click.command(cls=AppCommand)
@click.option("--sql", "print_only", is_flag=True, help="Print the SQL statements instead of running them.")
def migrate(print_only: bool) -> None:
    """Create or upgrade the store.

    mailq also does this by itself at first use. If your app's database user may not create or alter tables, run this
    as a user who may, or give that user the output of --sql.
    """
    app = current()
    if print_only:
        click.echo(migration.migration_script(app.settings.store_url, lambda: app.store))
    else:
        click.echo(migration.migrate(app.store))
