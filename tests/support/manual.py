"""The code blocks of the manual's pages.

A comment on the line before a block says that it is not one of the page's runnable examples. `file: NAME` says that
the reader saves it under that name.
"""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FENCE = re.compile(r"^(?:<!-- (?P<note>[^\n]*?) -->\n+)?```(?P<language>[^\n]*)\n(?P<code>.*?)^```$", re.M | re.S)


def runnable(page):
    found = FENCE.finditer(page.read_text())
    return [block["code"] for block in found if block["language"] == "python" and not block["note"]]


def blocks(page, language):
    return [block["code"] for block in FENCE.finditer(page.read_text()) if block["language"] == language]


def files(page):
    notes = {block["note"] or "": block["code"] for block in FENCE.finditer(page.read_text())}
    return {note.removeprefix("file: "): code for note, code in notes.items() if note.startswith("file: ")}
