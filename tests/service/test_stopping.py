"""`service stop` while a command waits for the service."""

import subprocess

import pytest

from aggregator.errors import AggregatorError
from aggregator.service.client import Client
from aggregator.util.locations import Locations
from loopback import Loopback
from scratch import COMMAND, eventually


def test_a_waiting_ingest_ends_and_starts_no_new_service(scratch):
    def hang(_):
        eventually(lambda: ingest.poll() is not None)

    with Loopback(hang) as feed:
        scratch.configure(f'[sources.rss]\nfeeds = ["{feed.url}"]')
        options = {"env": scratch.env, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([COMMAND, "ingest"], **options) as ingest:
            eventually(lambda: feed.requests)
            assert "has stopped" in scratch.run("service", "stop").stdout
            assert "was stopped before this had finished" in ingest.stderr.read()
    assert ingest.returncode == 1
    assert not (scratch.data / "service.json").exists()


def test_a_stop_ends_a_job_of_many_calls_but_not_a_later_call(scratch):
    with scratch.environment():
        job, agent = Client(Locations()), Client(Locations())
        job.begin_job()  # as `embed` does
        job.memory.progress()
        assert agent.stop_service()
        with pytest.raises(AggregatorError, match="was stopped"):
            job.memory.progress()
        job.begin_job()  # as `import` does for its next path
        with pytest.raises(AggregatorError, match="was stopped"):
            job.memory.progress()
        assert not agent.running_pid()
        assert agent.memory.search("")["ok"]
        job.close()
        agent.close()
