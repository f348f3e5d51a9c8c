"""Options that a command and a Python function share. They are checked here, since Python has no parser to do it."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from canter.common.errors import CanterError, describe_validation_error
from canter.common.files import expand_home
from canter.config.types import Frozen, Integer

NonNegative = Annotated[Integer, pydantic.Field(ge=0)]
FilePath = Annotated[
    Path, pydantic.BeforeValidator(lambda path: expand_home(path) if isinstance(path, str | os.PathLike) else path)
]


class Options(Frozen):
    @classmethod
    def take(cls, options: dict[str, Any]) -> Self:
        """Remove this class's fields from `options`, and check them. None means the default."""
        given = {name: value for name in cls.model_fields if (value := options.pop(name, None)) is not None}
        try:
            return cls.model_validate(given)
        except pydantic.ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            problem = describe_validation_error(error).partition(": ")[2]
            raise CanterError(f"--{name.replace('_', '-')}: {problem}") from None
