"""Which column is what in a training run, settled from the options and the files' footers."""

import re
from dataclasses import dataclass

import pyarrow as pa

from rainforest.data.schema import family
from rainforest.data.source import Source
from rainforest.errors import DataError, OptionError, suggest
from rainforest.options import Options

PANDAS_INDEX = re.compile(r"__index_level_\d+__")


@dataclass(frozen=True)
class Field:
    """A column to read, and how."""

    name: str
    type: pa.DataType
    categorical: bool
    narrow: bool  # whether 32 bits hold its keys

    @property
    def key_bytes(self) -> int:
        return 4 if self.narrow else 8


@dataclass(frozen=True)
class Roles:
    features: list[Field]
    target: Field
    weight: str | None
    left_out: dict[str, str]  # name: why

    @property
    def names(self) -> list[str]:
        weight = [] if self.weight is None else [self.weight]
        return [field.name for field in (*self.features, self.target)] + weight


def assign_roles(source: Source, target: str, options: Options) -> Roles:
    _check_names(source, target, options)
    if source.rows == 0:
        raise DataError(f"There are no rows in {source.origin}. Give data with at least one row.")
    if options.weight is not None:
        weight_type = source.type_of(options.weight)
        if weight_type is None or family(weight_type) != "numbers":
            raise DataError(f"Weight column {options.weight!r} of {source.origin} must hold numbers. Name another.")

    features, left_out = [], {}
    taken = {target, options.weight, *(options.ignore or ())}
    for name in dict.fromkeys(source.names if options.features is None else options.features):
        if name in taken or (options.features is None and PANDAS_INDEX.fullmatch(name)):
            continue
        if options.features is None and source.type_of(name) is None:
            left_out[name] = f"its type, {next(iter(source.stored_types(name)))}, is not plain"
        else:
            features.append(_field(source, name, options))
    if not features:
        raise DataError(f"No column of {source.origin} is left to learn from. Keep one besides the target.")
    return Roles(features, _field(source, target, options), options.weight, left_out)


def _check_names(source: Source, target: str, options: Options) -> None:
    if not isinstance(target, str):
        raise OptionError(f"target must be the name of a column, not of type {type(target).__name__}.")
    known = set(source.names)
    weight = () if options.weight is None else (options.weight,)
    named = {"target": (target,), "weight": weight} | {
        option: getattr(options, option) or () for option in ("features", "ignore", "categorical")
    }
    for option, names in named.items():
        for name in names:
            if name not in known:
                raise DataError(
                    f"There is no column {name!r} (given as {option}) in {source.origin}. {suggest(name, source.names)}"
                )
    for one, other in (("target", "weight"), ("target", "features"), ("weight", "features")):
        for name in set(named[one]) & set(named[other]):
            raise OptionError(f"Column {name!r} is given both as {one} and as {other}. Keep one of the two.")


def _field(source: Source, name: str, options: Options) -> Field:
    plain = source.type_of(name)
    if plain is None:
        raise DataError(f"Column {name!r} of {source.origin} holds nested values. Flatten it, or use another.")
    categorical = family(plain) == "text" or name in (options.categorical or ())
    small = (pa.null(), pa.int8(), pa.int16(), pa.int32(), pa.uint8(), pa.uint16())
    narrow = categorical or all(stored in small for stored in source.stored_types(name)) or plain.bit_width <= 32
    return Field(name, plain, categorical, narrow)
