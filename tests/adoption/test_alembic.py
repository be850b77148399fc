import warnings

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from mailq import Mail
from mailq.alembic import include_object

DRIVERS = {"sqlite": "sqlite", "postgres": "postgresql+psycopg", "mysql": "mysql+pymysql"}


@pytest.mark.parametrize("store_url", DRIVERS, indirect=True)
def test_autogenerate_sees_the_apps_changes_and_none_of_mailqs_tables(request, store_url):
    Mail.to("ann@example.org").text("Hi").queue()
    url = sa.make_url(store_url).set(drivername=DRIVERS[request.node.callspec.params["store_url"]])
    password = {"password": url.password.encode()} if url.drivername.startswith("mysql") else {}
    engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=password)
    models = sa.MetaData()
    sa.Table("mailq_preferences", models, sa.Column("id", sa.Integer), sa.Column("weekly", sa.Integer))

    def changes(**options):
        with engine.connect() as connection, warnings.catch_warnings(action="error", category=sa.exc.SAWarning):
            found = compare_metadata(MigrationContext.configure(connection, opts=options), models)
        return {(change[0], change[-1].name) for change in found}

    with engine.begin() as connection:
        connection.execute(sa.text("CREATE TABLE mailq_preferences (id INTEGER)"))
        connection.execute(sa.text("CREATE TABLE old_orders (id INTEGER)"))
    assert ("remove_table", "mailq_jobs") in changes()
    assert changes(include_object=include_object) == {("remove_table", "old_orders"), ("add_column", "weekly")}
