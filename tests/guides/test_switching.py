"""The Django examples of docs/switching.md. Celery's run with the other pages', in test_docs.py."""

import json

from tests.support.manual import ROOT, files

FILES = files(ROOT / "docs/switching.md")

PROJECT = """
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "DIRS": ["."]}]
"""


def run_in_django(site, settings, code):
    site.write("settings.py", settings + PROJECT)
    start = "import django, os; os.environ['DJANGO_SETTINGS_MODULE'] = 'settings'; django.setup()"
    return site.python("-c", f"{start}\nimport mailq\n{code}").stdout


def test_post_offices_mail_is_rendered_sent_and_kept(site, smtp):
    site.write("mail/welcome_subject.txt", "Hello {{ name }}")
    site.write("mail/welcome.txt", "Welcome, {{ name }}")
    resend = "mailq.Queue.work_all(); Mail.resend(mailq.Queue.jobs()[0].id); mailq.Queue.work_all()"
    run_in_django(site, FILES["settings.py"], FILES["welcome.py"] + resend)
    assert [arrival.message["Subject"] for arrival in smtp.arrivals] == ["Hello Ann"] * 2


def test_anymails_message_goes_by_the_api_and_its_bounce_reaches_the_handler(site, postmark):
    bounce = """
mailq.Queue.work_all()
plain = EmailMessage("No metadata", "Hello", to=["bo@example.com"])
plain.send()
mailq.Queue.work_all()
for sent in (message, plain):
    mailq.report_event("bounced", sent.to[0], job_id=sent.mailq_id)
    mailq.Queue.work_all()
"""
    site.write("shop/jobs.py", FILES["shop/jobs.py"])
    settings = (
        FILES["settings.py"]
        + FILES["provider_settings.py"].replace("<random-password>", "made-up")
        + "INSTALLED_APPS += ['shop']"
    )
    printed = run_in_django(site, settings, FILES["receipts.py"] + bounce)
    assert printed == "bounced ann@example.com 7\nbounced bo@example.com None\n"
    assert "order_id" not in json.dumps(postmark.calls[0].json)
    assert postmark.mails[0][0] == ["ann@example.com"]
