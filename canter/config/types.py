"""The pydantic types that settings are validated against."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, JsonValue

from canter.common.errors import CanterError
from canter.config.values import as_computed_number


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"input should be a number, not {value}")
    try:
        return as_computed_number(value)
    except CanterError as error:
        raise ValueError(str(error)) from None


Number = Annotated[FiniteFloat, BeforeValidator(_refuse_bool)]
Integer = Annotated[int, BeforeValidator(_refuse_bool)]
Count = Annotated[Integer, Field(gt=0)]
Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Arguments = dict[str, JsonValue]


class Frozen(BaseModel):
    # Infinity is a valid value for an env's argument, and pydantic would store it as null.
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")
