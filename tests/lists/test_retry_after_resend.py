from mailq import Mail, Queue
from tests.support.sending import answering, mail


def test_a_retry_leaves_out_failed_mail_that_was_resent_to_the_same_person(smtp):
    smtp.script = answering("RCPT", "550 5.1.1 no such user")
    same, elsewhere = mail("ann").queue(), mail("bo").queue()
    Queue.work_all()
    smtp.script = answering("RCPT", None)
    Mail.resend(same)
    Mail.resend(elsewhere, to="cy@example.org")
    assert [Queue.retry(same), Queue.retry(elsewhere)] == [False, True]
    Queue.work_all()
    assert sorted(smtp.recipients) == ["ann@example.org", "bo@example.org", "cy@example.org"]
