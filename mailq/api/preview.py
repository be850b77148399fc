"""A template's preview, as the contents of files."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from mailq.api.content import TemplateName, check_locale, locate
from mailq.api.mail import Mail
from mailq.rendering.loader import KINDS, locale_in
from mailq.rendering.rendered import Rendered
from mailq.rendering.templates import LIST_SAMPLE, read_values
from mailq.runtime.app import current


class Preview(NamedTuple):
    rendered: Rendered
    folder: Path  # of the templates
    stem: str  # of the files' names
    contents: dict[str, bytes]  # by extension


def render_preview(template: TemplateName, data: Path | None, locale: str | None) -> Preview:
    """With the variables in the JSON file `data`, or else the template's sample."""
    templates, name = locate(template)
    locale = check_locale(locale) if locale else locale_in(name)
    values = {**LIST_SAMPLE, **(read_values(data) if data else templates.sample(name, locale))}
    rendered = templates.render(name, values, locale)
    mail = Mail.to("recipient@example.com").from_(current().from_address or "sender@example.com")
    message = (mail.locale(locale) if locale else mail).template(template, values).as_bytes()
    stem = Path(name).stem if name.endswith(KINDS) else Path(name).name
    html = rendered.standalone_html()
    # The mark tells a browser the encoding, which in a mail the part's header does.
    contents = {"html": html and html.encode("utf-8-sig"), "txt": rendered.text.encode(), "eml": message}
    return Preview(rendered, templates.loader.folder, stem, {kind: body for kind, body in contents.items() if body})
