"""Words what is wrong with settings, without showing a value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mailq.errors import ConfigError

Model = TypeVar("Model", bound=BaseModel)


def checked(model: type[Model], values: Mapping[str, Any]) -> Model:
    try:
        return model(**values)
    except ValidationError as error:
        problems = error.errors(include_input=False, include_url=False)
    # Raised out here, so that the library's error and the values in it are not chained to ours.
    raise ConfigError(
        "; ".join(
            dict.fromkeys(  # several items of one setting may have the same fault
                (f"{str(problem['loc'][0]).upper()}: " if problem["loc"] else "")
                + problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
                for problem in problems
            )
        )
    )
