from mailq import Queue, Suppressions
from mailq.admin.job_details import read_job
from mailq.jobs.store import Query
from mailq.runtime.app import current
from tests.providers.mails import mail

ANN, BOB = "ann@example.org", "bob@example.org"


def sent(message=None):
    job_id = (message or mail(ANN).metadata(order=7)).queue()
    Queue.work_all()
    return job_id


def listed():
    return [entry.address for entry in Suppressions.all()]


def everything():
    store = current().store
    return store.find(Query(payloads=True, limit=10_000)), store.scan("", limit=10_000)


def steps(job_id, address=ANN):
    return [step.kind for step in read_job(current().store, job_id).timeline[address]]


def outside(events):
    """What handlers heard, apart from the worker's acceptances."""
    return [(event.kind, event.recipient) for event in events if event.kind != "accepted"]
