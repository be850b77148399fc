"""The renderer for one folder of templates."""

from __future__ import annotations

import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from html import unescape
from html.entities import html5
from pathlib import Path
from typing import Any

import css_inline
import jinja2
import msgspec
from jinja2.runtime import Context

from mailq.errors import TemplateError
from mailq.rendering import markdown
from mailq.rendering.assets import read_text
from mailq.rendering.environment import LAYOUT_BLOCKS, MailEnvironment
from mailq.rendering.html_to_text import text_from_html
from mailq.rendering.limits import check_before_parsing
from mailq.rendering.loader import OURS, Loader
from mailq.rendering.rendered import Rendered

Values = Mapping[str, Any]

LAYOUT = f"{OURS}layout.html"

# Links are kept, never followed. What can't be inlined (@media, :hover, rules for one client) stays in the head.
_inliner = css_inline.CSSInliner(link_tags="keep", keep_uninlined_css="all", preallocate_node_capacity=256)
_STYLE = re.compile("<style", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w+;")


class Templates:
    def __init__(self, folder: Path, filters: Mapping[str, Callable[..., Any]], values: Values) -> None:
        self.loader = Loader(folder)
        self._markup = MailEnvironment(self.loader, True, filters, values)
        self._plain = MailEnvironment(self.loader, False, filters, values)
        self._find = self.loader.find
        self._made_from = folder, filters, values

    def snapshot(self) -> Templates:
        """A copy that reads each file once, so that an edit can't split a long run into two versions."""
        copy = Templates(*self._made_from)
        copy._markup.auto_reload = copy._plain.auto_reload = False
        copy._find = cache(copy._find)
        return copy

    def names(self) -> list[str]:
        return self.loader.names()

    def sample(self, name: str, locale: str | None = None) -> dict[str, Any]:
        """The values in NAME.json beside the template, if there is one."""
        path = self.loader.sample_file(name, locale)
        return read_values(path) if path else {}

    def preview(self, name: str, locale: str | None = None) -> Rendered:
        return self.render(name, self.sample(name, locale), locale)

    def compile(self, name: str) -> None:
        """Raise now if the template is missing or malformed."""
        for environment, file in zip((self._markup, self._plain), self._find(name, None), strict=True):
            try:
                if file:
                    environment.get_template(file)
            except Exception as error:
                raise _explained(error, name) from error

    def render(self, name: str, values: Values, locale: str | None = None) -> Rendered:
        rich, plain = self._find(name, locale)
        values = {"locale": locale, **values} if locale else values
        subject, html, text = "", None, None
        try:
            if rich:
                subject, html = self._rich(rich, values)
            if plain:
                template = self._plain.get_template(plain)
                context = _context(template, values)
                text = _run(template, context).strip("\n") + "\n"
                subject = subject or _block(context, "subject")
            return self._finish(subject, html, text)
        except Exception as error:
            raise _explained(error, rich or plain or name) from error

    def render_markdown(self, source: str, locale: str | None = None) -> Rendered:
        """`source` is Markdown and no template: its braces are text, and it names no file."""
        try:
            html = self._in_layout({"content": markdown.to_html(source)}, {"locale": locale})
            return self._finish("", html, None)
        except Exception as error:
            raise _explained(error, "the Markdown") from error

    def line(self, source: str, what: str) -> Callable[[Values], str]:
        """A template for one line of plain text, such as an option's. Errors call it `what`."""
        try:
            template = self._plain.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise TemplateError(f"{what}: {error.message}") from None

        def render(values: Values) -> str:
            try:
                return _run(template, _context(template, values)).strip()
            except Exception as error:
                raise TemplateError(f"{what}: {_reason(error)}") from error

        return render

    def _rich(self, file: str, values: Values) -> tuple[str, str]:
        template = self._markup.get_template(file)
        context = _context(template, values)
        if template.filename in self._markup.without_layout:
            content = markdown.section(False, lambda: _run(template, context))
            blocks = {name: _block(context, name) for name in LAYOUT_BLOCKS if name in context.blocks}
            subject, html = (
                blocks.get("subject", ""),
                self._in_layout({**blocks, "content": content}, context.get_all()),
            )
        else:
            html, subject = _run(template, context).lstrip("\n"), _block(context, "subject")
        return _ENTITY.sub(lambda match: _character(match[0]), subject), html

    def _in_layout(self, blocks: Mapping[str, str], values: Values) -> str:
        def constant(text: str, _: Context) -> Iterator[str]:
            yield text

        layout = self._markup.get_template(LAYOUT)
        context = _context(layout, values)
        for name, text in blocks.items():
            context.blocks.setdefault(name, []).insert(0, partial(constant, text))
        return _run(layout, context)

    def _finish(self, subject: str, html: str | None, text: str | None) -> Rendered:
        subject = " ".join(filter(None, map(str.strip, subject.splitlines())))
        if html is None:
            return Rendered(subject, None, text or "")
        check_before_parsing(html)
        inlined = _inliner.inline(html)
        html = inlined if _STYLE.search(html) else html  # with nothing to inline, it stays as it was written
        return Rendered(subject, html, text or text_from_html(inlined), not text, self.loader.assets.shown_in(html))


def read_values(path: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode(read_text(path), type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise TemplateError(f'{path} must hold a JSON object, like {{"name": "Ann"}}: {error}') from None


def _character(entity: str) -> str:
    """html.unescape alone would read the start of `&notes;` as `&not`."""
    return unescape(entity) if entity[1] == "#" else html5.get(entity[1:], entity)


def _context(template: jinja2.Template, values: Values) -> Context:
    return template.new_context(dict(values))


def _run(template: jinja2.Template, context: Context) -> str:
    return _joined(template.root_render_func, context)


def _block(context: Context, name: str) -> str:
    """After `_run`, so that the context knows the layout's blocks and what the template set."""
    return _joined(context.blocks[name][0], context) if name in context.blocks else ""


def _joined(render: Callable[[Context], Iterator[str]], context: Context) -> str:
    try:
        return "".join(render(context))
    except Exception:
        context.environment.handle_exception()  # puts the templates' own lines in the traceback


def _explained(error: Exception, where: str) -> TemplateError:
    if isinstance(error, jinja2.TemplateSyntaxError):
        return TemplateError(f"{error.filename or where}, line {error.lineno}: {error.message}")
    frames = [(f, line) for f, line in traceback.walk_tb(error.__traceback__) if "__jinja_exception__" in f.f_globals]
    places = list(dict.fromkeys(f"{frame.f_code.co_filename}, line {line}" for frame, line in reversed(frames)))
    if not places:
        return TemplateError(str(error) if isinstance(error, TemplateError) else f"{where}: {_reason(error)}")
    # A value that is missing inside a macro was left out by whoever called it.
    caller = f" (reached from {places[1]})" if places[1:] and frames[-1][0].f_code.co_name == "template" else ""
    return TemplateError(f"{places[0]}: {_reason(error)}{caller}")


def _reason(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply, or includes or calls itself without end"
    if isinstance(error, UnicodeEncodeError):
        return "a value holds a lone surrogate, which is not text"
    return (
        str(error) if isinstance(error, (jinja2.TemplateError, TemplateError)) else f"{type(error).__name__}: {error}"
    )
