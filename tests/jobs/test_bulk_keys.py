from mailq import Mail, Queue


def test_a_recipient_in_another_letter_case_is_a_repeat():
    base = Mail().subject("News").text("Hello")
    ids = Mail.queue_many([base.to(to) for to in ("ann@example.org", "ANN@example.org", "bo@example.org")], key="k")
    assert ids[0] == ids[1] != ids[2]
    assert Queue.pending_count() == 2
