"""Forty megabytes with planted needles and secrets, ingested through a kill."""

import json
import subprocess
import sys

import psutil
import pytest

import aggregator
from leaks import everything_stored, rows_of
from samples import REPOSITORY
from scratch import eventually, ids

pytestmark = pytest.mark.slow


def test_every_needle_is_found_and_no_secret_is_kept(scratch):
    generator = REPOSITORY / "benchmarks" / "make_history.py"
    subprocess.run(
        [sys.executable, generator, scratch.home, "--megabytes", "40", "--seed", "2"], check=True
    )
    truth = json.loads((scratch.home / "needles.json").read_text(encoding="utf-8"))
    assignments = [secret["text"].partition("=")[2] for secret in truth["secrets"]]
    secrets = [text.removeprefix("postgres://app:").partition("@")[0] for text in assignments]
    assert secrets

    with scratch.environment(), aggregator.connect() as memory:
        eventually(lambda: memory.progress()["observations"])
        psutil.Process(scratch.json("service", "status")["pid"]).kill()
        memory.ingest()
        missed = [
            needle
            for needle in truth["needles"]
            if ids(memory.search(needle["query"]))[:1] != [needle["session_id"]]
        ]
        assert (len(truth["needles"]), missed) == (208, [])
        around = memory.search('"PORT=8080"', drilldown=True, fields="full")["records"]
        assert len(around) == len(secrets)
        assert all("[REDACTED:" in row["content"] for row in around)
    scratch.stop()

    doubled = "SELECT count(*) - count(DISTINCT (session, key)) FROM observations"
    assert rows_of(scratch.data, doubled) == [(0,)]
    stored = everything_stored(scratch.data)
    assert all(needle["query"].lower() in stored for needle in truth["needles"][:20])
    assert [secret for secret in secrets if secret.lower() in stored] == []
