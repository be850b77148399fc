"""The five drivers, and the example for Microsoft Graph, pass the conformance suite."""

import pytest

from mailq import Queue
from mailq.testing.driver_contract import DriverContract
from tests.apis.lookalikes import LOOKALIKES, Graph, Reply
from tests.support.sending import mail, standing


class TestApis(DriverContract):
    defers_recipients = False

    @pytest.fixture(params=[*LOOKALIKES, pytest.param(Graph, id="graph")])
    def provider(self, request, serve):
        return serve(request.param)


def test_the_graph_example_keeps_its_token_and_waits_when_asked(serve):
    graph = serve(Graph)
    graph.script = [None, Reply(429, {"error": {"code": "ApplicationThrottled"}}, {"Retry-After": "1"})]
    job_id = mail("a").queue()
    Queue.work_all()
    assert standing(job_id) == {("done", 1)}
    assert [call.path.rpartition("/")[2] for call in graph.calls] == ["token", "sendMail", "sendMail"]
