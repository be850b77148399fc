import runpy
from pathlib import Path

from mailq.testing import capture


def test_both_kinds_of_class_queue_escaped_mail():
    with capture() as outbox:
        runpy.run_path(Path(__file__).parents[2] / "examples/mail_classes.py", run_name="__main__")
    assert [mail.subject for mail in outbox.queued] == ["Welcome", "Order 1042 is on its way"]
    assert all("Ann &lt;Tools &amp; Co&gt;" in mail.html for mail in outbox.queued)
