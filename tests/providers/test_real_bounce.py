"""A bounce as a real mail server writes it."""

from mailq import Queue, Suppressions
from tests.providers.mails import fates, mail
from tests.support.postfix import running_postfix
from tests.support.waiting import wait_until


def test_postfixs_bounce_finds_its_job(site):
    with running_postfix() as postfix:
        site.set(MAIL_SENDMAIL_PATH=postfix.sendmail)
        job_id = mail("ann@example.org", "gone@example.org").return_path("bounces@example.org").queue()
        Queue.work_all()
        maildir = postfix.home / "mail/all"
        wait_until(lambda: len(list(maildir.glob("new/*"))) == 2, explain=postfix.log)
        site.run("bounce", maildir)
    assert fates(job_id) == {"ann@example.org": "accepted", "gone@example.org": "bounced"}
    assert [entry.address for entry in Suppressions.all()] == ["gone@example.org"]
