"""Content from templates, Markdown and invitations. It is merged in last, so steps go in any order."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from mailq.errors import ConfigError, InvalidMail, TemplateError
from mailq.message.headers import check_subject
from mailq.message.model import Body, Message
from mailq.rendering import templates_in
from mailq.rendering.rendered import Rendered
from mailq.runtime.app import App, current

if TYPE_CHECKING:
    from mailq.rendering.calendar import Invitation
    from mailq.rendering.templates import Templates


class Located(NamedTuple):
    templates: Templates
    name: str


TemplateName = str | os.PathLike[str] | Located

_LOCALE = re.compile(r"([A-Za-z]{2,8}(?:[-_][A-Za-z0-9]{1,8}){0,4})(?:\.[\w-]{1,20})?")


def templates_of(app: App) -> Templates:
    settings = app.settings
    # Checked here and not with the other settings, since a worker that renders nothing needs no templates.
    if "mail_templates" in settings.model_fields_set and not os.path.isdir(settings.templates_folder):
        raise ConfigError(f"MAIL_TEMPLATES: there is no folder {settings.templates_folder}")
    return templates_in(settings.app_folder, settings.mail_templates, settings.mail_from_name)


def locate(name: TemplateName) -> Located:
    """A string is a name in the templates folder; a path is a file anywhere, whose own folder takes that place."""
    if isinstance(name, Located):
        return name
    if isinstance(name, os.PathLike):
        path = Path(name).absolute()
        return Located(templates_in(path.parent, ".", current().settings.mail_from_name), path.name)
    return Located(templates_of(current()), name)


def check_locale(locale: str) -> str:
    """As a language tag: `de_at.UTF-8` is `de-AT`."""
    if not (match := isinstance(locale, str) and _LOCALE.fullmatch(locale.strip())):
        raise InvalidMail(f"{locale!r:.80} is not a locale; write it like 'de' or 'pt-BR'")
    language, *rest = match[1].lower().replace("_", "-").split("-")
    return "-".join([language, *(part.upper() if len(part) == 2 else part.title() for part in rest)])


class Content(Struct, frozen=True):
    locale: str | None = None
    render: Callable[[str | None], Rendered] | None = None  # kept, since a later .locale() renders again
    rendered: Rendered | None = None  # None beside `render`: it failed, and a locale may still mend that
    invitation: Invitation | None = None

    def with_template(self, name: TemplateName, data: Mapping[str, Any] | None, variables: dict[str, Any]) -> Content:
        if data is not None and not isinstance(data, Mapping):
            raise TemplateError(f"a template's data is a mapping, not {type(data).__name__}; pass it as name=value")
        templates, name = locate(name)
        values = {
            key: list(value) if isinstance(value, Iterator) else value  # a second rendering would find it spent
            for key, value in {**(data or {}), **variables}.items()
        }

        def render(locale: str | None) -> Rendered:
            return templates.render(name, values, locale)

        try:
            return replace(self, render=render, rendered=render(self.locale))
        except TemplateError:
            if self.locale or not templates.loader.translations(name):
                raise
            return replace(self, render=render, rendered=None)

    def with_markdown(self, source: str) -> Content:
        if not isinstance(source, str):
            raise InvalidMail(f"Markdown must be a string, not {type(source).__name__}")
        templates = templates_of(current())

        def render(locale: str | None) -> Rendered:
            return templates.render_markdown(source.removeprefix("\ufeff"), locale)

        return replace(self, render=render, rendered=render(self.locale))

    def with_locale(self, locale: str) -> Content:
        locale = check_locale(locale)
        return replace(self, locale=locale, rendered=self.render and self.render(locale))

    def with_calendar(self, ics: str | bytes) -> Content:
        from mailq.rendering.calendar import read_invitation

        return replace(self, invitation=read_invitation(ics))

    def fill(self, app: App, message: Message, blobs: Mapping[str, bytes]) -> tuple[Message, Mapping[str, bytes]]:
        """The message with whatever its own subject, text and HTML leave open."""
        subject, files = message.subject, message.attachments
        text, html = message.body("text/plain"), message.body("text/html")
        if rendered := self.rendered or (self.render and self.render(self.locale)):
            subject = subject or check_subject(rendered.subject)
            if text is None and (html is None or not rendered.text_is_derived):
                text = rendered.text
            if html is None:
                html = rendered.html
                if rendered.images:
                    files += tuple(image.file for image in rendered.images)
                    blobs = {**blobs, **{image.file.hash: image.data for image in rendered.images}}
        if self.invitation:
            subject = subject or check_subject(self.invitation.summary)
            text = self.invitation.summary + "\n" if text is None and html is None else text
        bodies = [Body(kind, body) for kind, body in (("text/plain", text), ("text/html", html)) if body is not None]
        if self.invitation:
            bodies.append(self.invitation.body(message.from_ or app.from_address, message.to + message.cc))
        return replace(message, subject=subject, bodies=tuple(bodies), attachments=files), blobs


NO_CONTENT = Content()
