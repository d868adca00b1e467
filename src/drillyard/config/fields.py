"""The base of every settings class, and the scalar types that read values as people type them."""

import math
import os
import re
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

TRUE = ("true", "yes", "on", "y", "1")
FALSE = ("false", "no", "off", "n", "0")
MAX_INT32 = 2**31 - 1


class Section(BaseModel):
    """A mapping in the file. Its fields are the keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True)

    def replace(self, **values: Any) -> Self:
        """A copy with these values, which are not validated."""
        return self.model_copy(update=values)

    def unless_set(self, **values: Any) -> Self:
        """A copy with these values in place of defaults. Whatever the user has set stays."""
        return self.replace(**{key: value for key, value in values.items() if key not in self.model_fields_set})


def number(value: Any) -> Decimal:
    """Reads 0.5, 3e-4, 1e6 and 500_000 exactly, from text or from a Python number."""
    try:
        result = Decimal(str(value))
    except InvalidOperation:
        hint = " (write 0.5 or 500_000, with no comma or space)" if {",", " "} & set(str(value)) else ""
        raise ValueError(f"must be a number{hint}") from None
    if not result.is_finite() or math.isinf(float(result)):
        raise ValueError("must be a finite number")
    return result


def _real(value: Any) -> float:
    return float(number(value))


def _whole(value: Any) -> int:
    result = number(value)
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", value):
        raise ValueError("must be a whole number (thousands are written 500000 or 500_000, with no point)")
    if result != result.to_integral_value():
        raise ValueError("must be a whole number")
    if abs(result) >= 2**63:
        raise ValueError("must be below 9e18")
    return int(result)


def _truth(value: Any) -> bool:
    word = str(value).lower()
    if word not in TRUE + FALSE:
        raise ValueError("must be true or false")
    return word in TRUE


def _text(value: Any) -> Any:
    if isinstance(value, str) and re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", value):
        raise ValueError("must hold no control character (put a Windows path in single quotes, not double)")
    return str(value) if isinstance(value, os.PathLike | int | float) else value


Bool = Annotated[bool, BeforeValidator(_truth)]
Text = Annotated[str, Field(min_length=1), BeforeValidator(_text)]
Argument = Annotated[str, BeforeValidator(_text)]
Real = Annotated[float, BeforeValidator(_real)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Share = Annotated[Real, Field(ge=0, le=1)]
Whole = Annotated[int, BeforeValidator(_whole)]
Count = Annotated[Whole, Field(ge=1)]
Natural = Annotated[Whole, Field(ge=0)]
Int32 = Annotated[Whole, Field(ge=-1, le=MAX_INT32)]  # Unity reads these as C# ints; -1 has a meaning of its own.
