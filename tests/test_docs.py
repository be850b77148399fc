"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^(?:<!-- (?P<note>[^\n]*?) -->\n+)?```(?P<language>[^\n]*)\n(?P<code>.*?)^```$", re.M | re.S)


def runnable(page):
    return [
        block["code"]
        for block in FENCE.finditer(page.read_text())
        if block["language"] == "python" and not block["note"]
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=lambda page: page.name)
def test_the_examples_on_a_page_run(page, site, smtp):
    for block in FENCE.finditer(page.read_text()):
        if block["note"] and block["note"].startswith("file: "):
            site.write(block["note"].removeprefix("file: "), block["code"])
    script = site.write("page_examples.py", "\n".join(runnable(page)))
    assert "never used" not in site.python(script).stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text())))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
