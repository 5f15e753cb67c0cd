"""The model store: downloading the configured models to the data folder, and verifying them."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
import zlib
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from filelock import FileLock

from aggregator.config import Models, is_full_path
from aggregator.errors import AggregatorError
from aggregator.util.processes import NO_WINDOW, module_command

Role = Literal["embedding", "reranker"]
Pooling = Literal["mean", "first", "last"]

GRAPH, TOKENIZER, MANIFEST = "model.onnx", "tokenizer.json", "card.json"
_DRAFT = "draft-"
_MEGABYTES = {Models().embedding: 134, Models().reranker: 18}
_FORMER_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


class ModelManifest(msgspec.Struct):
    """A stored model's checksum, limits, pooling and prefixes."""

    checksum: int
    max_tokens: int
    dimensions: int = 0
    pooling: Pooling = "mean"
    query_prefix: str = ""
    passage_prefix: str = ""
    source_modified: int = msgspec.field(default=0, name="edition")
    """When the files last changed in the user's folder that it was made from, if any."""


class Model(NamedTuple):
    """A configured model, and the folder where it is or will be stored."""

    role: Role
    name: str
    """On Hugging Face, or the path of a folder."""
    folder: Path

    @property
    def origin(self) -> Path | None:
        return Path(os.path.expanduser(self.name)) if is_full_path(self.name) else None

    @property
    def description(self) -> str:
        if self.origin:
            return f"the {self.role} model in {self.name}"
        size = f" ({_MEGABYTES[self.name]} MB)" if self.name in _MEGABYTES else ""
        return f"the {self.role} model {self.name}{size} from Hugging Face"

    @property
    def announcement(self) -> str:
        return f"{'Preparing' if self.origin else 'Downloading'} {self.description}."

    def manifest(self) -> ModelManifest:
        """Raises unless every file is as it was made, and it can be run here."""
        require_libraries()
        try:
            manifest = msgspec.json.decode(
                (self.folder / MANIFEST).read_bytes(), type=ModelManifest
            )
            if manifest.checksum == checksum(self.folder):
                return manifest
        except (OSError, ValueError):
            if not os.path.exists(self.folder):
                raise self.fault("has not been fetched") from None
        raise self.fault("is damaged")

    def fault(self, what: str) -> AggregatorError:
        return AggregatorError(
            f"The {self.role} model {self.name} {what}.", "Run `aggregator embed` to get it."
        )

    def is_current(self) -> bool:
        try:
            return self.origin_modified() in (0, self.manifest().source_modified)
        except AggregatorError:
            return False

    def origin_modified(self) -> int:
        files = [*self.origin.glob("*.*"), *self.origin.glob("*/*.*")] if self.origin else []
        return max((file.stat().st_mtime_ns for file in files if file.is_file()), default=0)


def missing_libraries() -> list[str]:
    """Those that models need, and that an installation on some platforms has to do without."""
    return [name for name in ("onnxruntime", "onnx", "simsimd") if not find_spec(name)]


def require_libraries() -> None:
    if missing := missing_libraries():
        raise AggregatorError(
            f"Search by meaning is absent: it needs {', '.join(missing)}, which this installation"
            f" lacks (Python {sysconfig.get_python_version()} on {sysconfig.get_platform()}).",
            "Install aggregator with Python 3.14 or earlier, or on an Intel Mac 3.13 or earlier.",
        )


def checksum(folder: Path) -> int:
    total = 0
    for name in (GRAPH, TOKENIZER):
        with open(folder / name, "rb") as file:
            while block := file.read(1 << 20):
                total = zlib.crc32(block, total)
    return total


def chosen_models(models_folder: Path, settings: Models) -> dict[Role, Model]:
    names: dict[Role, str] = {"embedding": settings.embedding, "reranker": settings.reranker}
    return {
        role: Model(role, name, models_folder / _folder_name(role, name))
        for role, name in names.items()
        if name and settings.embedding
    }


def reranker_of(models_folder: Path, settings: Models) -> Model | None:
    """Whether or not there is an embedding model."""
    name = settings.reranker
    return Model("reranker", name, models_folder / _folder_name("reranker", name)) if name else None


def stand_in(model: Model) -> Model:
    """The model; or, until the default reranker is fetched, the former default if that is here."""
    folder = model.folder.with_name(_folder_name("reranker", _FORMER_RERANKER))
    if model.name == Models().reranker and not model.folder.exists() and folder.exists():
        return Model("reranker", _FORMER_RERANKER, folder)
    return model


def _folder_name(role: Role, name: str) -> str:
    readable = re.sub(r"[^A-Za-z0-9]+", "-", name)[-60:].strip("-")
    return f"{readable}-{zlib.crc32(f'{role} {name}'.encode()):08x}"


def fetch(model: Model, show_progress: bool = False) -> None:
    """Download or copy a model and make it ready, in a process that gives its memory back."""
    require_libraries()
    models_folder = model.folder.parent
    try:
        models_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(models_folder / "lock", mode=0o600):
            if model.is_current():
                return
            for abandoned in models_folder.glob(f"{_DRAFT}*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=models_folder) as draft:
                made = model._replace(folder=Path(draft, "model"))
                _prepare(made, show_progress)
                shutil.rmtree(model.folder, ignore_errors=True)
                made.folder.rename(model.folder)
    except OSError as error:
        raise AggregatorError(
            f"The model {model.name} cannot be stored in {models_folder}: {error.strerror}.",
            "Check the folder's free space and permissions, then run `aggregator embed`.",
        ) from error


def _prepare(model: Model, show_progress: bool) -> None:
    command = module_command("aggregator.embeddings.conversion")
    with subprocess.Popen(
        [*command, model.role, model.name, model.folder],
        stdin=subprocess.PIPE,  # it ends when this closes, and so never outlives us
        stdout=subprocess.PIPE,
        stderr=None if show_progress else subprocess.DEVNULL,
        creationflags=0 if show_progress else NO_WINDOW,
    ) as child:
        assert child.stdout
        output = child.stdout.read().splitlines()
        if not child.wait():
            return
    try:
        reason, remedy = msgspec.json.decode(output[-1], type=tuple[str, str])
    except (IndexError, ValueError):
        reason, remedy = f"its process ended with code {child.returncode}", "Check free memory."
    raise AggregatorError(f"The {model.role} model {model.name} cannot be had: {reason}.", remedy)
