"""The manual's examples run, and its links, commands and source files exist."""

import re
from pathlib import Path

import click
import pytest

from mailq.cli import cli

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


def test_the_readmes_first_screen_delivers_a_mail(site, smtp):
    site.python("-c", runnable(PAGES[0])[0])
    site.run("worker", "--drain")
    assert smtp.recipients == ["ann@example.com"]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_have_the_options_shown(page):
    context = click.Context(cli)
    for name, rest in re.findall(r"(?:^|`|\$ |\| |bin/)mailq ([a-z]+)([^`\n#|]* --[^`\n#|]*)", page.read_text(), re.M):
        command = cli.get_command(context, name)
        assert command, f"mailq {name}"
        if isinstance(command, click.Group):
            command = command.get_command(context, rest.split()[0]) or command
        known = {"--help", *(option for param in command.params for option in (*param.opts, *param.secondary_opts))}
        assert set(re.findall(r" (--[\w-]+)", rest)) <= known, f"mailq {name}{rest}"


def test_the_architecture_page_names_files_that_exist():
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text())
    assert [path for path in paths if not (ROOT / "mailq" / path).exists() and not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
