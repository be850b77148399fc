from tests.support.sending import mail


def test_the_log_driver_prints_what_a_reader_would_see(site, capsys):
    site.set(MAIL_DRIVER="log")
    sent = mail("zoë").bcc("audit@example.org").subject("Grüße \x1b[2J").text("Café").html("<p>Café</p>")
    assert sent.attach(bytes(2000), name="März.pdf").send().reply == "printed, not sent"
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "----- mail from app@sender.test to zoë@example.org, audit@example.org"
    assert "Subject: Grüße ?[2J" in lines
    assert lines[-5:] == [
        "--- text/plain",
        "Café",
        "--- text/html",
        "<p>Café</p>",
        "--- März.pdf (application/pdf, 2,000 bytes)",
    ]


def test_an_attached_mail_is_not_shown_as_the_text(site, capsys):
    site.set(MAIL_DRIVER="log")
    mail("a").attach(b"Subject: Old\n\nOld text\n", name="old.eml").send()
    assert capsys.readouterr().out.splitlines()[-2:] == ["Hello", "--- old.eml (message/rfc822)"]
