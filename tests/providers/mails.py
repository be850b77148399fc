from mailq import Mail, Queue


def mail(*to, subject="Hello"):
    return Mail.to(to or "ann@example.org").subject(subject).text("Hello")


def people(count, name="user"):
    return [f"{name}{n}@example.org" for n in range(count)]


def fates(job_id):
    return {address: fate["status"] for address, fate in Queue.job(job_id).result["recipients"].items()}


def refusing(**replies):
    """A script that answers RCPT for these local parts."""
    return lambda visit, verb, address: replies.get(address.partition("@")[0]) if verb == "RCPT" else None
