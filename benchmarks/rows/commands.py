"""Each command's whole process, on a small store."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.row import Row
from benchmarks.scratch import home, median_seconds, python
from mailq import Mail

FLOOR = "importing pydantic-settings and click"


def milliseconds(*arguments: str) -> float:
    return median_seconds(lambda _: python(*arguments), range(11)) * 1e3


def rows() -> Iterator[Row]:
    with home() as folder:
        job_id = Mail.to("ann@example.org").text("Hello").queue(delay=3600)
        (folder / "people.csv").write_text("email\nann@example.org\n")
        (folder / "templates").mkdir()
        (folder / "templates/note.txt").write_text("{% block subject %}Hello{% endblock %}Hello\n")
        floor = milliseconds("-c", "import pydantic_settings, click")
        for command in (
            "status",
            "jobs",
            f"show {job_id}",
            "retry --all",
            "prune",
            "suppress list",
            "worker --drain",
            "send --to ann@example.org --text Hello",
            "preview receipt",
            "merge people.csv --template note",
        ):
            name = command.partition(" ")[0]
            ours = milliseconds("-m", "mailq", *command.split())
            yield Row(f"`mailq {name}`", "ms", ours, FLOOR, floor, 1 / 1.7 if name == "status" else None, True)
