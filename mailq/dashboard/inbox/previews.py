"""The templates with their sample data, rendered at each request so that an edit shows at once."""

from __future__ import annotations

from starlette.exceptions import HTTPException
from starlette.responses import Response

from mailq.api.content import templates_of
from mailq.dashboard.mail_view import MailView, stored_letter
from mailq.dashboard.reader import letter_pages, reading
from mailq.dashboard.request import RequestContext
from mailq.dashboard.site import Page
from mailq.errors import InvalidMail, TemplateError
from mailq.message.headers import check_subject
from mailq.message.model import Body, Message
from mailq.runtime.app import current

_PATH = "/templates"


def preview_pages() -> list[Page]:
    return [Page(_PATH, _show), *letter_pages(_PATH, lambda visit: _sample(_chosen(visit)[0]))]


def _show(visit: RequestContext) -> Response:
    chosen, names = _chosen(visit)
    content, problem = None, ""
    try:
        content = reading(visit, _sample(chosen), _PATH)
    except (TemplateError, InvalidMail) as error:
        problem = str(error)
    folder = current().settings.mail_templates
    return visit.render("templates", names=names, chosen=chosen, content=content, problem=problem, folder=folder)


def _chosen(visit: RequestContext) -> tuple[str, list[str]]:
    """The template that was asked for, and all of them. Only a listed name is ever looked up."""
    names = templates_of(current()).names()
    if (name := visit["name"] or names[0]) not in names:
        raise HTTPException(404, "There is no such template.")
    return name, names


def _sample(name: str) -> MailView:
    app = current()
    rendered = templates_of(app).preview(name)
    bodies = {"text/plain": rendered.text, "text/html": rendered.html}
    message = Message(
        message_id="<preview@localhost>",
        from_=app.from_address,
        subject=check_subject(rendered.subject),
        bodies=tuple(Body(kind, body) for kind, body in bodies.items() if body is not None),
        attachments=tuple(image.file for image in rendered.images),
    )
    return stored_letter(message, {image.file.hash: image.data for image in rendered.images}.get)
