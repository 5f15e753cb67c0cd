"""The child process that turns a repository or a folder into a model that is ready to run."""

import json
import os
import re
import shutil
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, cast

import msgspec

from aggregator.embeddings.model_store import (
    GRAPH,
    MANIFEST,
    TOKENIZER,
    Model,
    ModelManifest,
    Pooling,
    Role,
    checksum,
)
from aggregator.embeddings.progress import cause
from aggregator.errors import AggregatorError
from aggregator.util.processes import take_stdin

_MAX_TOKENS = 256
_ANSWER_SECONDS = 8
_WEIGHTS = "model.safetensors"
_QUANTISED = ("onnx/model_quantized.onnx", "model_quantized.onnx")
_UNQUANTISED = ("onnx/model.onnx", "model.onnx")
_QUERY_PREFIX = "Represent this sentence for searching relevant passages: "
# What the makers of a family prescribe, for the copies that come without their settings.
_FAMILIES: dict[str, tuple[Pooling, str, str]] = {
    r"\be5\b": ("mean", "query: ", "passage: "),
    r"\bbge\b.*\ben\b|arctic-embed|mxbai-embed": ("first", _QUERY_PREFIX, ""),
    r"\bbge\b": ("first", "", ""),
    r"nomic-embed": ("mean", "search_query: ", "search_document: "),
}
_CHOOSE_ANOTHER = "Name another under [models] in config.toml."


class _Files:
    """The files of a repository or a folder. One is downloaded only when it is asked for."""

    def __init__(self, model: Model) -> None:
        self.path: Callable[[str], Path]
        self.has: Callable[[str], bool]
        if folder := model.origin:
            if not folder.is_dir():
                raise AggregatorError("there is no such folder", _CHOOSE_ANOTHER)
            self.path = folder.joinpath
            self.has = lambda name: (folder / name).is_file()
        else:
            self.has = _listing(model.name).__contains__
            self.path = lambda name: _download(model.name, name)

    def settings(self, name: str) -> dict[str, Any]:
        return dict(json.loads(self.path(name).read_bytes())) if self.has(name) else {}


def _listing(repository: str) -> list[str]:
    import huggingface_hub as hub
    from huggingface_hub.errors import RepositoryNotFoundError

    try:
        # Not `list_repo_files`, which has no timeout and, offline, retries for half a minute.
        found = hub.model_info(repository, timeout=_ANSWER_SECONDS)
        return [file.rfilename for file in found.siblings or ()]
    except RepositoryNotFoundError:
        raise AggregatorError("Hugging Face has none of that name", _CHOOSE_ANOTHER) from None
    except Exception as error:
        if isinstance(cached := hub.try_to_load_from_cache(repository, "config.json"), str):
            snapshot = Path(cached).parent
            return [file.relative_to(snapshot).as_posix() for file in snapshot.rglob("*")]
        raise _unreachable(error) from error


def _download(repository: str, name: str) -> Path:
    import huggingface_hub as hub

    try:
        return Path(hub.hf_hub_download(repository, name))
    except Exception as error:
        raise _unreachable(error) from error


def _unreachable(error: Exception) -> AggregatorError:
    return AggregatorError(
        f"the download from Hugging Face failed ({cause(error)})",
        "Check the network and run `aggregator embed`, or name a folder that holds the model"
        " under [models] in config.toml.",
    )


def prepare(model: Model) -> None:
    files = _Files(model)
    if not files.has(TOKENIZER):
        raise AggregatorError(f"it has no {TOKENIZER}", _CHOOSE_ANOTHER)
    config = files.settings("config.json")
    model.folder.mkdir()
    shutil.copyfile(files.path(TOKENIZER), model.folder / TOKENIZER)
    _write_graph(model, files, config)
    manifest = _manifest(model, files, config)

    from aggregator.embeddings.encoders import Embedder, Reranker

    if model.role == "embedding":
        manifest.dimensions = len(Embedder(model.folder, manifest).query("a trial"))
    else:
        Reranker(model.folder, manifest).score("a trial", "a passage")
    (model.folder / MANIFEST).write_bytes(msgspec.json.encode(manifest))


def _write_graph(model: Model, files: _Files, config: dict[str, Any]) -> None:
    from aggregator.embeddings import bert

    target = model.folder / GRAPH
    if files.has(_WEIGHTS) and bert.is_plain(config):
        bert.write(files.path(_WEIGHTS), config, model.role == "reranker", target)
    elif shipped := next(filter(files.has, _QUANTISED + _UNQUANTISED), None):
        shutil.copyfile(files.path(shipped), target)
    else:
        raise AggregatorError(
            f"it has neither onnx/model.onnx nor the {_WEIGHTS} of a plain BERT", _CHOOSE_ANOTHER
        )


def _manifest(model: Model, files: _Files, config: dict[str, Any]) -> ModelManifest:
    tokens = min(_MAX_TOKENS, config.get("max_position_embeddings", _MAX_TOKENS))
    manifest = ModelManifest(
        checksum(model.folder), tokens, source_modified=model.origin_modified()
    )
    names = f"{Path(model.name).name} {config.get('_name_or_path', '')}".lower().replace("_", "-")
    if family := next((family for family in _FAMILIES if re.search(family, names)), None):
        manifest.pooling, manifest.query_prefix, manifest.passage_prefix = _FAMILIES[family]
    if pooling := files.settings("1_Pooling/config.json"):
        modes = {name for name, is_on in pooling.items() if is_on is True}
        modes.add(f"pooling_mode_{pooling.get('pooling_mode')}")
        is_first = modes & {"pooling_mode_cls_token", "pooling_mode_cls"}
        is_last = "pooling_mode_lasttoken" in modes
        manifest.pooling = "first" if is_first else "last" if is_last else "mean"
    prompts = files.settings("config_sentence_transformers.json").get("prompts") or {}
    manifest.query_prefix = prompts.get("query") or manifest.query_prefix
    manifest.passage_prefix = (
        prompts.get("passage") or prompts.get("document") or manifest.passage_prefix
    )
    return manifest


def _end_with_parent(pipe: BinaryIO) -> None:
    os.read(pipe.fileno(), 1)
    os._exit(1)


def main(role: str, name: str, folder: str) -> None:
    threading.Thread(target=_end_with_parent, args=(take_stdin(),), daemon=True).start()
    os.umask(0o077)
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # Someone who has no Hugging Face cache is not left with one.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface")
    if not cache.is_dir():
        os.environ.setdefault("HF_HOME", str(Path(folder).with_name("downloads")))
    try:
        prepare(Model(cast(Role, role), name, Path(folder)))
    except AggregatorError as error:
        print(json.dumps([error.reason, error.remediation]))
    except Exception as error:
        print(json.dumps([f"its files cannot be used ({cause(error)})", _CHOOSE_ANOTHER]))
    else:
        return
    sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
