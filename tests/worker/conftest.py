import pytest


@pytest.fixture(autouse=True)
def sample_app(site):
    site.set(QUEUE_APP="tests.worker.sample")
