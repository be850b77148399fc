"""Templates and mail merge, beside the usual libraries and beside floors."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import css_inline
import html2text
import jinja2
from markdown_it import MarkdownIt
from markupsafe import Markup

from benchmarks.row import SCALE, Row
from mailq import Mail
from mailq.api.content import templates_of
from mailq.rendering.loader import BUILT_IN
from mailq.runtime.app import App, settings_with, use

MERGE_ROWS = max(int(100_000 * SCALE), 200)
MERGE_MEMORY_MB = 150

ARTICLE = """
## What is new

We shipped **three** things this month, and [wrote them up](https://example.com/news). Run `sync` to get them.

- Faster exports
- Shared calendars
- A darker dark mode
"""

LETTER = """{% block subject %}Invoice {{ invoice_no }}{% endblock %}
<style>p { margin: 0 0 16px } a { color: #4f46e5 }</style>
<p>Hi {{ first_name }},</p>
<p>Invoice {{ invoice_no }}, for {{ amount }}, is ready. <a href="https://example.com/{{ invoice_no }}">View it</a>.</p>
"""

# The floor of a merge: the same mails from rows that need no reading or checking, with no key against repeats.
FLOOR = """
import sys
from mailq import Mail
Mail.queue_many(
    Mail.to(f"user{n}@example.org").template("letter", first_name=f"Ann {n}", invoice_no=str(n), amount="$12.50")
    for n in range(int(sys.argv[1]))
)
"""

PEAK = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); " \
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"  # fmt: skip


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, use(App(settings_with(mail_templates=folder))) as app:
        yield from _rendering(templates_of(app).sample("receipt"))
    yield from _merge()


def _rendering(receipt: dict) -> Iterator[Row]:
    loader = jinja2.FileSystemLoader(BUILT_IN)
    jinja = jinja2.Environment(
        loader=jinja2.PrefixLoader({"mailq": loader}), autoescape=True, extensions=["jinja2.ext.i18n"]
    )
    jinja.install_null_translations(newstyle=True)
    jinja.filters["nl2br"] = lambda text: Markup("<br>").join(text.splitlines())
    inliner, parser = css_inline.CSSInliner(), MarkdownIt()
    page = jinja.from_string('{% extends "mailq/layout.html" %}{% block content %}{{ body | safe }}{% endblock %}')

    def inlined(values: dict) -> str:
        return inliner.inline(jinja.get_template("mailq/receipt.html").render(values))

    def inlined_markdown() -> str:
        return inliner.inline(page.render(body=parser.render(ARTICLE * 3), brand_name=""))

    large = {**receipt, "items": receipt["items"] * 167}
    cases = [
        ("Built-in receipt", lambda: Mail.template("receipt", receipt), lambda: inlined(receipt), "", 1000, 4),
        ("Receipt of 500 items", lambda: Mail.template("receipt", large), lambda: inlined(large), "", 20, None),
        ("Markdown, 0.6 KB", lambda: Mail.markdown(ARTICLE * 3), inlined_markdown, "markdown-it + ", 300, None),
    ]
    for name, ours, floor, parsers, count, must in cases:
        mine, peer, least = _microseconds([ours, lambda floor=floor: html2text.html2text(floor()), floor], count)
        measure = f"{name}: render, inline, text part"
        yield Row(measure, "µs", mine, f"{parsers}Jinja + css-inline + html2text", peer, must, lower_is_better=True)
        yield Row(measure, "µs", mine, f"floor: {parsers}Jinja + css-inline, no text", least, lower_is_better=True)


def _microseconds(works: list[Callable[[], object]], count: int) -> list[float]:
    """CPU time for a call of each: the best of five rounds, taken in turn."""
    calls = max(int(count * SCALE / 5), 2)

    def once(work: Callable[[], object]) -> float:
        start = time.process_time()
        for _ in range(calls):
            _result = work()
        return (time.process_time() - start) / calls * 1e6

    return [min(times) for times in zip(*([once(work) for work in works] for _ in range(5)), strict=True)]


def _merge() -> Iterator[Row]:
    floor_seconds, _ = _in_a_new_home("-c", FLOOR, str(MERGE_ROWS))
    seconds, megabytes = _in_a_new_home("-m", "mailq", "merge", "people.csv", "--template", "letter")
    measure = f"mailq merge, {MERGE_ROWS:,} rows"
    yield Row(measure, "rows/s", MERGE_ROWS / seconds, "floor: render + queue_many", MERGE_ROWS / floor_seconds, 0.7)
    yield Row(f"{measure}: peak memory", "MB", megabytes, "the limit", MERGE_MEMORY_MB, 1, lower_is_better=True)


def _in_a_new_home(*arguments: str) -> tuple[float, float]:
    """Seconds and peak megabytes of a whole process. A small parent starts it, since a child inherits the peak."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / ".env").write_text("MAIL_FROM_ADDRESS=app@example.org\nMAIL_TEMPLATES=.\n")
        (home / "letter.html").write_text(LETTER)
        with (home / "people.csv").open("w") as file:
            file.write("First Name,Email,Invoice No,Amount\n")
            file.writelines(f"Ann {n},user{n}@example.org,{n},$12.50\n" for n in range(MERGE_ROWS))
        environment = {name: value for name, value in os.environ.items() if not re.match("MAILQ?_|QUEUE_", name)}
        environment["PYTHONPATH"] = str(Path(__file__).parents[2])
        command = [sys.executable, "-c", PEAK, sys.executable, *arguments]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True, check=True)
        return time.perf_counter() - start, int(done.stdout) / (2**20 if sys.platform == "darwin" else 2**10)
