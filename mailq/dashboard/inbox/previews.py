"""The templates with their sample data, rendered at each request so that an edit shows at once."""

from __future__ import annotations

from starlette.exceptions import HTTPException
from starlette.responses import Response

from mailq.admin.mail_view import MailView, view_rendered
from mailq.api.content import templates_of
from mailq.dashboard.request import RequestContext
from mailq.dashboard.site import Page
from mailq.dashboard.viewer import viewer_of, viewer_pages
from mailq.errors import InvalidMail, TemplateError
from mailq.runtime.app import current

_PATH = "/templates"


def preview_pages() -> list[Page]:
    return [Page(_PATH, _show), *viewer_pages(_PATH, lambda ctx: _sample(_chosen(ctx)[0]), own=True)]


def _show(ctx: RequestContext) -> Response:
    chosen, names = _chosen(ctx)
    content, problem = None, ""
    try:
        content = viewer_of(ctx, _sample(chosen), _PATH, own=True)
        content = content._replace(kept={"name": chosen})  # also where the address names none
    except (TemplateError, InvalidMail) as error:
        problem = str(error)
    folder = current().settings.mail_templates
    return ctx.render("templates", names=names, chosen=chosen, content=content, problem=problem, folder=folder)


def _chosen(ctx: RequestContext) -> tuple[str, list[str]]:
    """The template that was asked for, and all of them. Only a listed name is ever looked up."""
    names = templates_of(current()).names()
    if (name := ctx["name"] or (ctx["open"] if ctx["open"] in names else names[0])) not in names:
        raise HTTPException(404, "There is no such template.")
    return name, names


def _sample(name: str) -> MailView:
    app = current()
    return view_rendered(templates_of(app).preview(name), app.from_address)
