"""The public interface for adapters. The built-in ones use nothing else."""

from aggregator.adapter.base import Adapter, Machine, Settings, file_unit, file_units
from aggregator.adapter.bundles import Member, bundle_units, open_member
from aggregator.adapter.edits import describe_edits, file_uses
from aggregator.adapter.files import (
    decode_text,
    parse_json,
    parse_time,
    read_text,
    read_utf8,
    walk_files,
)
from aggregator.adapter.git import TRUNKS, Commit, Repository, git_program
from aggregator.adapter.jsonl import JsonLines, LinePosition
from aggregator.adapter.recorder import Recorder, replacement
from aggregator.adapter.replay import LogReader, replay_document, replay_log
from aggregator.adapter.sqlite import database_unit, open_database
from aggregator.errors import AggregatorError
from aggregator.model import (
    Abandoned,
    Cursor,
    Edit,
    EditAction,
    FileAction,
    FileUse,
    FilterKey,
    Item,
    Observation,
    ObservationType,
    Problem,
    Record,
    Session,
    Tool,
    Unit,
    Unknown,
    Usage,
)
from aggregator.util.exclusions import Exclusions

__all__ = [
    "TRUNKS",
    "Abandoned",
    "Adapter",
    "AggregatorError",
    "Commit",
    "Cursor",
    "Edit",
    "EditAction",
    "Exclusions",
    "FileAction",
    "FileUse",
    "FilterKey",
    "Item",
    "JsonLines",
    "LinePosition",
    "LogReader",
    "Machine",
    "Member",
    "Observation",
    "ObservationType",
    "Problem",
    "Record",
    "Recorder",
    "Repository",
    "Session",
    "Settings",
    "Tool",
    "Unit",
    "Unknown",
    "Usage",
    "bundle_units",
    "database_unit",
    "decode_text",
    "describe_edits",
    "file_unit",
    "file_units",
    "file_uses",
    "git_program",
    "open_database",
    "open_member",
    "parse_json",
    "parse_time",
    "read_text",
    "read_utf8",
    "replacement",
    "replay_document",
    "replay_log",
    "walk_files",
]
