"""The builder of one mail from one row."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from mailq.api.content import Located, TemplateName, locate
from mailq.api.finalize import FinalMail
from mailq.api.mail import Mail, finalized
from mailq.errors import InvalidMail, TemplateError
from mailq.merge.attachments import FilePattern, varies
from mailq.merge.grid import Row
from mailq.message.address import split_addresses
from mailq.rendering.loader import KINDS
from mailq.rendering.templates import read_values

Step = Callable[[Mail, str], Mail]

# What an option does with its text. Each may hold variables, and does nothing for a row that leaves it empty.
STEPS: dict[str, Step] = {
    "--subject": lambda mail, text: mail.subject(text),
    "--from": lambda mail, text: mail.from_(text),
    "--cc": lambda mail, text: mail.cc(split_addresses(text)),
    "--bcc": lambda mail, text: mail.bcc(split_addresses(text)),
    "--reply-to": lambda mail, text: mail.reply_to(split_addresses(text)),
    "--locale": lambda mail, text: mail.locale(text),
    "--unsubscribe": lambda mail, text: mail.unsubscribe(text),
}

_UNDEFINED = re.compile(r"'\w+' is undefined")


class RowMail:
    def __init__(
        self,
        template: TemplateName,
        options: Sequence[tuple[str, str]],
        attachments: Sequence[str],
        data: Path | None,
    ) -> None:
        """Whatever is the same for every row is checked here, once. `data` is a JSON file of shared variables."""
        shared = read_values(data) if data else {}
        templates, name = locate(template)
        templates = templates.snapshot()
        if not templates.loader.translations(name):
            templates.compile(name)
        self._template, self._shared = Located(templates, name), shared
        # The same however the template was named, and wherever the app is deployed.
        self.template_id = os.path.splitext(name)[0] if name.endswith(KINDS) else name
        self._steps = [(STEPS[option], templates.line(text, option)) for option, text in options if varies(text)]
        self._files = [FilePattern(pattern, templates) for pattern in attachments if varies(pattern)]
        self._base = Mail()
        for option, text in options:
            self._base = self._base if varies(text) else STEPS[option](self._base, text)
        for path in attachments:
            self._base = self._base if varies(path) else self._base.attach(path)

    def write(self, row: Row) -> FinalMail:
        if row.fault or not (to := split_addresses(row.to)):
            raise InvalidMail(row.fault or "it has no address")
        values = {**self._shared, **row.values} if self._shared else row.values
        try:
            mail = self._base.to(*to)
            for step, line in self._steps:
                mail = step(mail, text) if (text := line(values)) else mail
            for pattern in self._files:
                mail = mail.attach(*pattern.file_for(values))
            done = finalized(mail.template(self._template, values))
        except TemplateError as error:
            if _UNDEFINED.search(str(error)):
                raise TemplateError(f"{error}; the columns give {', '.join(list(row.values)[:30])}") from None
            raise
        if not done.message.subject:
            raise InvalidMail("the mail has no subject; give --subject, or a subject block in the template")
        return done
