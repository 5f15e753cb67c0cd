"""`aggregator embed`, with a real service."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from few_adapters import few_adapters
from models import DOWNLOADING, models_folder
from scratch import eventually
from search.histories import History

pytestmark = pytest.mark.slow

MINI = "Xenova/all-MiniLM-L6-v2"


def choose(scratch, model):
    scratch.configure(f"[models]\nembedding = '{model}'\nreranker = ''")


def test_it_downloads_for_a_service_that_cannot_and_resumes_after_a_kill(scratch):
    models_folder(embedding=MINI)
    history = History(scratch)
    history.session("long", *[("user", f"Step {n} of the migration. " * 8) for n in range(8)])
    choose(scratch, MINI)
    assert "has not been fetched" in scratch.json("status")["embedding"]["problem"]
    assert not (scratch.data / "models").exists()

    done = scratch.run("embed", **DOWNLOADING)
    assert (done.returncode, done.stderr) == (
        0,
        f"Downloading the embedding model {MINI} from Hugging Face.\n",
    )
    assert done.stdout == f"8 of 8 messages and records embedded with {MINI}\n"
    assert [path.name for path in scratch.home.iterdir()] == [".claude"], "no cache, no device id"

    psutil.Process(scratch.json("service", "status")["pid"]).kill()
    [vectors] = (scratch.data / "vectors").iterdir()
    whole = vectors.stat().st_size
    vectors.write_bytes(vectors.read_bytes()[: whole - 2_000])
    with few_adapters(), scratch.memory() as memory:
        eventually(lambda: memory.embedding_status()["embedded"] == 8)
    assert vectors.stat().st_size == whole


def test_a_folder_needs_no_network_and_brings_its_own_settings(scratch, monkeypatch):
    monkeypatch.chdir(scratch.home)
    models_folder(embedding=MINI)
    cache = Path(DOWNLOADING["HF_HUB_CACHE"], f"models--{MINI.replace('/', '--')}")
    folder = shutil.copytree(next(cache.glob("snapshots/*")), scratch.home / "my model")
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    (folder / "config_sentence_transformers.json").write_text('{"prompts": {"query": "Q: "}}')
    choose(scratch, "~/my model")
    with few_adapters(), scratch.memory() as memory:
        assert memory.fetch_models()["state"] == "ready"
    card = json.loads(next(scratch.data.glob("models/*/card.json")).read_text())
    assert (card["pooling"], card["query_prefix"], card["dimensions"]) == ("first", "Q: ", 384)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (MINI, "the download from Hugging Face failed"),
        ("~/nowhere", "there is no such folder"),
        ("~", "it has no tokenizer.json"),
        ("./here", "neither a name like owner/model nor a full path"),
    ],
)
def test_a_model_that_cannot_be_had_is_explained(scratch, model, reason):
    choose(scratch, model)
    done = scratch.run("embed")
    assert done.returncode == 1
    assert reason in done.stderr
    assert not list(scratch.data.glob("models/*/"))


def test_a_rebuild_without_a_network_says_why_and_imports_nothing_heavy(scratch):
    script = """if True:
        import aggregator, sys, time
        with aggregator.connect(service=False) as memory:
            print(memory.rebuild_vectors()["state"])
            while (found := memory.embedding_status())["state"] == "fetching":
                time.sleep(0.05)
            print(found["problem"])
            print(sys.modules.keys() & {"onnxruntime", "tokenizers", "huggingface_hub"})"""
    done = subprocess.check_output(
        [sys.executable, "-c", script], env=scratch.env, cwd=scratch.home, text=True
    )
    state, problem, heavy = done.splitlines()
    assert (state, heavy) == ("fetching", "set()")
    assert "the download from Hugging Face failed" in problem
