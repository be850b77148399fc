from tests.django.conftest import project  # noqa: F401


def test_django_sends_to_sqs_only_what_it_commits(sqs, project):  # noqa: F811
    project.run("""
        from mailq import InvalidMail

        mail = Mail.to("ann@example.org").text("Hi")
        with suppress(KeyError), transaction.atomic():
            mail.queue()
            raise KeyError
        with transaction.atomic():
            mail.queue(key="welcome")
            with suppress(InvalidMail):  # at the call, and not after the commit
                mail.attach(bytes(900_000), "large.bin").queue()
    """)
    assert sqs.count() == 1
