"""Classes as users name them, and as they get them back."""

import numbers
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import values_of
from rainforest.data.schema import Column, family
from rainforest.errors import OptionError, suggest
from rainforest.runtime.arrays import Array


def find_class(target: Column, label: Any, option: str) -> int:
    """The position of the class with this value, or this spelling."""
    names = target.level_names()
    if isinstance(label, str) and label in names:
        return names.index(label)
    sought = [label, str(label)]
    if isinstance(label, str) and family(target.type) in ("numbers", "booleans"):
        with suppress(ValueError):
            sought.append(float({"true": "1", "false": "0"}.get(label.lower(), label)))
    if pa.types.is_temporal(target.type):
        with suppress(ValueError):
            sought.append(str(np.datetime_as_string(np.datetime64(str(label).removesuffix("+00:00")), "auto")))
        values = [name.removesuffix("Z") for name in names]
    else:
        values = target.level_values().to_pylist()
    for position, value in enumerate(values):
        if any(value == own for own in sought if isinstance(own, type(value) | numbers.Number)):
            return position
    raise OptionError(f"{target.name!r} has no class {label!r} (given in {option}). {suggest(str(label), names)}")


def positive_of(target: Column, options: dict[str, Any]) -> int | None:
    """The position of the positive class, if there are two."""
    if not target.has_two_levels:
        return None
    stated = options.get("positive_class")
    return 1 if stated is None else find_class(target, stated, "positive_class")


def label_array(target: Column) -> Array:
    labels = target.level_values()
    if target.is_text:
        return np.array(labels.to_pylist(), object)
    if labels.type == pa.time64("ns"):  # which Python's times cannot hold
        return values_of(labels).view("timedelta64[ns]")
    return labels.to_numpy(zero_copy_only=False) if pa.types.is_temporal(labels.type) else values_of(labels)
