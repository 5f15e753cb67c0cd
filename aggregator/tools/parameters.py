"""The parameters that several tools take."""

from typing import Annotated

from pydantic import AfterValidator, Field

from aggregator.reader import Offset

__all__ = ["Limit", "Offset", "Owner", "Project"]

_MAX_LIMIT = 100

Limit = Annotated[int, Field(ge=1), AfterValidator(lambda limit: min(limit, _MAX_LIMIT))]
"""More may be asked for, and the reply then says how to read on."""
Project = Annotated[str | None, Field(description="A path, folder name or fragment.")]
Owner = Annotated[str | None, Field(description="On a team: a name, or all.")]
