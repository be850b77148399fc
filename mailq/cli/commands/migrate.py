from __future__ import annotations

import click

from mailq.cli.base import Command
from mailq.errors import ConfigError
from mailq.runtime.app import current
from mailq.stores.sql import schema
from mailq.stores.sql.dialects import BY_SCHEME


@click.command(cls=Command)
@click.option("--sql", "print_only", is_flag=True, help="Print the statements for an empty database; run nothing.")
def migrate(print_only: bool) -> None:
    """Make the store's tables, for an app whose database user may not."""
    app = current()
    if not print_only:
        app.store.lanes()  # any use makes what is missing, and checks the format
        click.echo(f"{app.store.where} is ready, at format {schema.VERSION}.")
    elif dialect := BY_SCHEME.get(app.settings.store_url.partition(":")[0].partition("+")[0].lower()):
        click.echo(";\n".join(schema.statements(dialect)) + ";")
    else:
        raise ConfigError("--sql needs a QUEUE_URL for SQLite, PostgreSQL or MySQL; the other stores have no tables")
