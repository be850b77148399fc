"""How a command is told which jobs to act on: by their ids, or by filters."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import click
from msgspec.structs import replace

from mailq.api.search import search_query
from mailq.cli.output import plain
from mailq.cli.values import when
from mailq.jobs.operations import pages
from mailq.jobs.record import STATES, Record, State, storable
from mailq.jobs.store import Query, Store
from mailq.words import counted

F = TypeVar("F", bound=Callable[..., Any])

state_option = click.option("--state", type=click.Choice(STATES, case_sensitive=False))
limit_option = click.option("--limit", type=click.IntRange(1, 1_000_000), default=100, show_default=True)
yes_option = click.option("--yes", "-y", is_flag=True, help="With --all on a terminal, do not ask first.")
ids_argument = click.argument("ids", nargs=-1, metavar="[ID]...")


def filter_options(command: F) -> F:
    options = [
        click.option("--queue", metavar="NAME"),
        click.option("--name", help="The job's name."),
        click.option("--recipient", metavar="ADDRESS"),
        click.option("--key"),
        click.option("--since", type=when, help="Made since then: 2h, 7d or a date."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def select(store: Store, ids: Sequence[str], everything: bool, filters: dict[str, Any], state: State | None) -> Query:
    """The jobs with these ids, or with `--all` those that match the filters; `state` is that filter's default."""
    given = {name: value for name, value in filters.items() if value is not None}
    if ids and not everything and not given:
        return Query(ids=_clean(ids))
    if ids or not everything:
        raise click.UsageError("give job ids, or --all with any filters")
    given.setdefault("state", state)
    return search_query(store, **given)


def confirmed(store: Store, query: Query, verb: str, states: Collection[State]) -> list[Query]:
    """On a terminal, ask first, and narrow the query to the jobs that were counted: those in one of `states`."""
    if not (sys.stdin and sys.stdin.isatty()):
        return [query]
    found = [ids for page in pages(store, query) if (ids := [one.id for one in page if one.state in states])]
    if found:
        jobs = counted(sum(map(len, found)), f"{' or '.join(query.states)} job")
        click.confirm(f"{verb} {jobs}?", abort=True, err=True)
    return [replace(query, ids=ids) for ids in found]


def explain_missed(store: Store, ids: Sequence[str], done: Collection[str], why: Callable[[Record], str]) -> None:
    """Say why each of the other `ids` was left alone, and then exit 1."""
    missed = sorted(set(_clean(ids)) - set(done))
    if not missed:
        return
    found = {record.id: record for record in store.find(Query(ids=missed, limit=len(missed)))}
    for id in missed:
        click.echo(f"mailq: job {plain(id)} {why(found[id]) if id in found else 'does not exist'}", err=True)
    raise SystemExit(1)


def _clean(ids: Sequence[str]) -> list[str]:
    return [storable(id.strip(), 64) for id in ids]
