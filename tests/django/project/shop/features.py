"""Templates, languages and ids, under Django's test runner."""

import struct
from pathlib import Path

from django.core import mail
from django.core.mail import EmailMessage
from django.test import SimpleTestCase, override_settings
from django.utils import timezone, translation
from django.utils.translation import gettext_lazy

import mailq
from mailq import Address, Job, Mail, Queue, TemplateError
from mailq.admin.schedules import list_schedules
from mailq.delivery.new_job import metadata_of
from mailq.django import EmailBackend
from mailq.jobs.store import Query
from mailq.runtime.app import current

ANN = Mail.to("ann@example.org")
FILES = {
    "mail/hello.html": "{% load i18n %}<style>p {color: red}</style><p>{% translate 'Hello' %} {{ name }}</p>",
    "mail/hello_subject.txt": "{% load i18n %}\n{% translate 'Hello' %},\n{{ name }}\n",
    "mail/both.html": "<p>{{ name }}</p>",
    "mail/both.txt": "{% include 'mail/part.txt' %}",
    "mail/part.txt": "Dear {{ name }}",
    "mail/news.txt": "Leave: {{ unsubscribe_url }}",
    "mail/broken.html": "{% include 'mail/missing.html' %}",
}
DJANGO_ENGINE = {
    "BACKEND": "django.template.backends.django.DjangoTemplates",
    "OPTIONS": {"loaders": [("django.template.loaders.locmem.Loader", FILES)]},
}


def write_catalogue(folder, language, messages):
    """A .mo file: a header, the tables of originals and of translations, then the strings."""
    entries = sorted({"": "Content-Type: text/plain; charset=UTF-8\n", **messages}.items())
    strings = [text.encode() for column in zip(*entries, strict=True) for text in column]
    start, tables, body = 28 + 8 * len(strings), b"", b""
    for text in strings:
        tables += struct.pack("<2I", len(text), start + len(body))
        body += text + b"\0"
    path = Path(folder, language, "LC_MESSAGES", "django.mo")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(struct.pack("<7I", 0x950412DE, 0, len(entries), 28, 28 + 8 * len(entries), 0, 0) + tables + body)


write_catalogue("translations", "de", {"Hello": "Hallo"})
write_catalogue("translations", "pt_BR", {"Hello": "Olá"})
write_catalogue("shop/locale", "de", {"Hello": "Servus", "Goodbye": "Tschüss"})


def sent(one):
    one.send()
    return mail.outbox[-1]


def active():
    return [translation.get_language(), timezone.get_current_timezone_name()]


def switch():
    found = active()
    translation.activate("de")
    timezone.activate("Asia/Tokyo")
    return found


class Switch(Job):
    def handle(self, data):
        return switch()


class SwitchLater(Job):
    async def handle(self, data):
        return switch()


@mailq.job
def echo(text: str):
    return text


@override_settings(TEMPLATES=[DJANGO_ENGINE], LOCALE_PATHS=["translations"])
class Templates(SimpleTestCase):
    def test_html_is_escaped_and_inlined_and_the_subject_and_text_are_not_escaped(self):
        message = sent(ANN.django_template("mail/hello", {"name": "O'Brien <b>"}))
        assert (message.subject, message.body.strip()) == ("Hello, O'Brien <b>", "Hello O'Brien <b>")
        assert '<p style="color: red' in message.alternatives[0][0] and "&lt;b&gt;" in message.alternatives[0][0]
        message = sent(ANN.subject("Mine").django_template("mail/both.html", name="A & B"))
        assert (message.subject, message.body.strip()) == ("Mine", "Dear A & B")

    def test_djangos_jinja_engine_escapes_only_the_html_too(self):
        Path("jinja").mkdir()
        for end in (".html", ".txt"):
            Path(f"jinja/hi{end}").write_text("{{ name | upper }}")
        with self.settings(TEMPLATES=[{"BACKEND": "django.template.backends.jinja2.Jinja2", "DIRS": ["jinja"]}]):
            message = sent(ANN.django_template("hi", name="a & b"))
        assert (message.body.strip(), message.alternatives[0][0].strip()) == ("A & B", "A &amp; B")

    def test_the_language_is_the_locale_or_else_the_one_active_at_the_call(self):
        with translation.override("de"):
            german = ANN.django_template("mail/hello", name="Ann")
        assert sent(german).subject == "Hallo, Ann"
        assert sent(german.locale("pt_BR")).subject == "Olá, Ann"
        assert sent(german.locale("pt_BR").locale(None)).subject == "Hallo, Ann"
        assert translation.get_language() == "en-us"

    def test_list_mail_gets_its_link(self):
        message = sent(ANN.django_template("mail/news").mailing_list("news"))
        assert message.body.startswith("Leave: https://shop.test/mail/unsubscribe/")

    def test_a_mistake_names_its_template(self):
        with self.assertRaisesMessage(TemplateError, "neither mail/none.html nor mail/none.txt"):
            ANN.django_template("mail/none")
        with self.assertRaisesMessage(TemplateError, "mail/broken.html: TemplateDoesNotExist: mail/missing.html"):
            ANN.django_template("mail/broken")

    def test_mailqs_templates_use_the_projects_catalogues_in_djangos_order(self):
        Path("bye.txt").write_text("{{ _('Hello') }} {% trans %}Goodbye{% endtrans %} {{ _('Password') }}")
        mail = ANN.subject("Hi").template(Path("bye.txt"))
        assert sent(mail.locale("de-AT")).body.strip() == "Hallo Tschüss Password"  # only Django itself has the last
        assert sent(mail.locale("pt-BR")).body.strip() == "Olá Goodbye Password"
        assert sent(mail).body.strip() == "Hello Goodbye Password"

    def test_lazy_strings_take_the_language_of_the_call(self):
        hello = gettext_lazy("Hello")
        with translation.override("de"):
            one = Mail.to(Address("ann@example.org", hello), gettext_lazy("bob@example.org")).subject(hello)
            one = one.text(hello).html(hello).header("X-Word", hello).attach(b"x", hello).tag(hello).metadata(a=hello)
            ids = [echo.push(hello), Queue.push(Switch, {"words": [hello]})]
            assert sent(ANN.markdown(hello)).body.strip() == "Hallo"
        message = sent(one)
        assert message.to == ["ann@example.org", "bob@example.org"] and b"Hallo <ann@" in one.as_bytes().replace(
            b'"', b""
        )
        texts = message.subject, message.body, message.alternatives[0][0], message.extra_headers["X-Word"]
        assert {*map(str.strip, texts), message.attachments[0][0]} == {"Hallo"}
        assert all(b'"Hallo"' in record.payload for record in current().store.find(Query(ids=ids, payloads=True)))


class Jobs(SimpleTestCase):
    @override_settings(LANGUAGE_CODE="fr", TIME_ZONE="Europe/Paris")
    def test_each_job_starts_with_the_default_language_and_time_zone(self):
        ids = [Queue.push(job) for job in (Switch, Switch, SwitchLater, SwitchLater)]
        with translation.override("es"), timezone.override("America/Lima"):
            Queue.work_all()
            assert active() == ["es", "America/Lima"]
        assert [Queue.job(id).result for id in ids] == [["fr", "Europe/Paris"]] * 4

    def test_a_schedule_is_in_the_projects_time_zone_unless_it_names_one(self):
        mailq.job(schedule="0 9 1 1 *", name="local")(lambda: None)
        mailq.job(schedule="0 9 1 1 *", name="utc", timezone="UTC")(lambda: None)
        with self.settings(TIME_ZONE="Asia/Tokyo"):
            hours = {job.name: job.next_run.timestamp() % 86400 / 3600 for job in list_schedules(current().store)}
        assert hours == {"local": 0, "utc": 9}


class Ids(SimpleTestCase):
    def test_each_message_gets_the_id_of_its_job(self):
        first, repeat, nobody, bad = (EmailMessage("Hi", "x", None, to) for to in (["a@b.org"], ["a@b.org"], [], ["?"]))
        first.metadata = {"order": 7}
        with self.assertLogs("mailq", "ERROR"):
            EmailBackend(True, key="once").send_messages([nobody, first, bad, repeat])
        [record] = current().store.find(Query())
        assert (first.mailq_id, repeat.mailq_id, nobody.mailq_id, bad.mailq_id) == (record.id, record.id, None, None)
        assert metadata_of(record) == {"order": 7}

    def test_code_that_reads_the_id_runs_under_test_too(self):
        message = EmailMessage("Hi", "x", None, ["ann@example.org"])
        message.send()
        assert len(message.mailq_id) == 32 and mail.outbox[0].mailq_id == message.mailq_id
