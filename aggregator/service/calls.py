"""Calling a method of `Memory` or a tool, with checked arguments and explained failures."""

import inspect
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

from pydantic import ValidationError, validate_call

from aggregator.config import explain_invalid
from aggregator.engine import Engine
from aggregator.errors import AggregatorError, UsageError
from aggregator.memory import Memory
from aggregator.tools.registry import TOOLS
from aggregator.tools.results import failure_result, text_result
from aggregator.util.caller import Caller

_log = logging.getLogger(__name__)

_T = TypeVar("_T")


def call_method(engine: Engine, name: str, arguments: Mapping[str, Any], caller: Caller) -> Any:
    """`arguments` has `args` and `kwargs`."""
    with _explained(engine):
        memory = Memory(engine, caller)
        ask = partial(_validated(name), memory, *arguments["args"], **arguments["kwargs"])
        return _with_second_try(engine, partial(memory.access.retrying, ask))


def call_tool(
    engine: Engine, name: str, arguments: Mapping[str, Any], caller: Caller
) -> dict[str, Any]:
    """A tool's MCP result. Whoever calls a tool is an agent."""
    try:
        with _explained(engine):
            if name not in TOOLS:
                raise UsageError("There is no such tool.", f"Use one of {', '.join(TOOLS)}.")
            memory = Memory(engine, {**caller, "is_agent": True})
            run = partial(TOOLS[name].run, memory, arguments)
            return text_result(_with_second_try(engine, run))
    except AggregatorError as error:
        return failure_result(name, error)


def wrong_argument(error: ValidationError) -> UsageError:
    return UsageError(
        f"An argument is wrong: {explain_invalid(error)}.", "Correct it and call again."
    )


def _with_second_try(engine: Engine, ask: Callable[[], _T]) -> _T:
    """Retry after repairing the store. A write that was applied is not applied again."""
    try:
        return ask()
    except (AggregatorError, ValidationError, KeyboardInterrupt):
        raise
    except BaseException as error:
        _log.warning("Asking again after %s", type(error).__name__)
        engine.repair()
    return ask()


@cache
def _validated(name: str) -> Callable[..., Any]:
    method = getattr(Memory, name, None)
    if name.startswith("_") or not inspect.isfunction(method):
        raise UsageError(f"Memory has no method {name}.", "See help(aggregator.Memory).")
    return validate_call(method)


@contextmanager
def _explained(engine: Engine) -> Iterator[None]:
    """A failure must never look like no match, nor like a traceback."""
    try:
        yield
    except (AggregatorError, KeyboardInterrupt):
        raise
    except ValidationError as error:
        raise wrong_argument(error) from None
    except BaseException as error:  # a panic in native code is no Exception
        _log.exception("A call failed")
        raise engine.locations.obstacle() or AggregatorError(
            f"aggregator failed with {type(error).__name__}.",
            f"Try again; if it persists, the details are in {engine.locations.log}.",
        ) from error
