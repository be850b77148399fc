"""The builder of one mail from one row."""

from __future__ import annotations

import os
import re
from collections import UserString
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from mailq.api.content import Located, TemplateName, locate
from mailq.api.finalize import FinalMail
from mailq.api.mail import Mail, finalized
from mailq.delivery.links import Links
from mailq.errors import InvalidMail, TemplateError
from mailq.merge.attachments import FilePattern, varies
from mailq.merge.grid import Row
from mailq.message.address import parse_address, split_addresses
from mailq.message.lists import check_list_name
from mailq.rendering.loader import KINDS
from mailq.rendering.templates import read_values
from mailq.runtime.app import current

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

_COPIES = ("--cc", "--bcc")
_UNDEFINED = re.compile(r"'\w+' is undefined")


class RowMail:
    def __init__(
        self,
        template: TemplateName,
        options: Sequence[tuple[str, str]],
        attachments: Sequence[str],
        data: Path | None,
        mailing_list: str | None = None,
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
        self._steps = [(option, templates.line(text, option)) for option, text in options if varies(text)]
        self._files = [FilePattern(pattern, templates) for pattern in attachments if varies(pattern)]
        self.mailing_list = "" if mailing_list is None else _checked_list(mailing_list, dict(options))
        base = Mail().mailing_list(self.mailing_list) if self.mailing_list else Mail()
        for path in attachments:
            base = base if varies(path) else base.attach(path)
        self._base = self._base_without_copies = base
        for option, text in options:
            if not varies(text):
                self._base = STEPS[option](self._base, text)
                if option not in _COPIES:
                    self._base_without_copies = STEPS[option](self._base_without_copies, text)

    def write(self, row: Row) -> FinalMail:
        if row.fault or not (to := split_addresses(row.to)):
            raise InvalidMail(row.fault or "it has no address")
        if self.mailing_list and to[1:] and len({parse_address(address).email.lower() for address in to}) > 1:
            raise InvalidMail("it has several addresses, and with --list each needs a row of its own")
        try:
            done = finalized(self._filled(self._base.to(*to), row))
        except TemplateError as error:
            if _UNDEFINED.search(str(error)):
                raise TemplateError(f"{error}; the columns give {', '.join(list(row.values)[:30])}") from None
            raise
        if not done.message.subject:
            raise InvalidMail("the mail has no subject; give --subject, or a subject block in the template")
        return done

    def for_tester(self, row: Row, tester: str) -> Mail:
        """A good row's mail, to that address and nobody else."""
        return self._filled(self._base_without_copies.to(tester), row, leave_out=_COPIES)

    def empty_cells(self, row: Row) -> list[str]:
        """The variables that a good row leaves empty, and that its mail shows. It renders the mail again to see."""
        shown: set[str] = set()
        empty = {
            name: _watched(name, shown) for name, value in row.values.items() if isinstance(value, str) and not value
        }
        if empty:
            with suppress(InvalidMail, TemplateError):  # a filter that takes only a real string
                finalized(
                    self._filled(self._base.to(*split_addresses(row.to)), row._replace(values=row.values | empty))
                )
        return [name for name in empty if name in shown]

    def _filled(self, mail: Mail, row: Row, leave_out: Sequence[str] = ()) -> Mail:
        values = {**self._shared, **row.values} if self._shared else row.values
        for option, line in self._steps:
            if option not in leave_out and (text := line(values)):
                mail = STEPS[option](mail, text)
        for pattern in self._files:
            mail = mail.attach(*pattern.file_for(values))
        return mail.template(self._template, values)


def _checked_list(name: str, options: Collection[str]) -> str:
    for option in (*_COPIES, "--unsubscribe"):
        if option in options:
            raise InvalidMail(
                f"--list gives each mail one recipient and their own unsubscribe link, so leave out {option}"
            )
    Links(current().settings).check()
    return check_list_name(name)


def _watched(name: str, shown: set[str]) -> UserString:
    """An empty text that notes when it is printed. Testing it, as in `name or "there"`, does not count."""

    class Watched(UserString):
        def __str__(self) -> str:
            if not self.data:
                shown.add(name)
            return self.data

    return Watched("")
