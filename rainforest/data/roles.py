"""Which column is what in a training run, settled from the options and the files' footers."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from rainforest.data.schema import Column, family
from rainforest.data.sources.source import Source
from rainforest.data.sources.wanted import Wanted
from rainforest.errors import DataError, OptionError
from rainforest.options import Options

SINGLE_ROLES = ("target", "weight", "query", "fold_column")
SMALL_TYPES = {pa.int8(), pa.int16(), pa.int32(), pa.uint8(), pa.uint16()}
TINY_TYPES = {pa.bool_(): np.int8, pa.int8(): np.int8, pa.uint8(): np.int16}


@dataclass(frozen=True)
class Field:
    """A column to read, and how."""

    name: str
    type: pa.DataType
    categorical: bool
    narrow: bool  # whether 32 bits hold its keys
    tiny: np.dtype | None  # a signed type that holds them, if files store a value in a byte or less

    @property
    def key_bytes(self) -> int:
        return 4 if self.narrow else 8


@dataclass(frozen=True)
class Roles:
    features: list[Field]
    target: Field
    weight: str | None
    left_out: dict[str, str]  # name: why
    fold: str | None  # it is read as the last of the features, but is none
    query: Column | None

    @property
    def names(self) -> list[str]:
        others = self.weight, self.query.name if self.query else None
        return [field.name for field in (*self.features, self.target)] + [own for own in others if own is not None]


def wanted_for_training(target: str, options: Options, fold: str | None) -> Wanted:
    if not isinstance(target, str):
        raise OptionError(f"target must be the name of a column, not of type {type(target).__name__}.")
    named = _named(target, options, fold)
    for one, other in itertools.combinations((*SINGLE_ROLES, "features"), 2):
        for name in set(named[one]) & set(named[other]):
            raise OptionError(f"Column {name!r} is given both as {one} and as {other}. Keep one of the two.")
    used = {name for role in SINGLE_ROLES for name in named[role]}
    used |= {*named["features"], *named["categorical"]} - {*named["ignore"]}
    lenient = {*named["categorical"], *named["fold_column"], *named["query"]}
    return Wanted(used, options.features is None, {*named["ignore"]}, lenient=lenient)


def assign_roles(source: Source, target: str, options: Options, fold: str | None) -> Roles:
    for option, names in _named(target, options, fold).items():
        for name in names:
            source.require(name, option)
    if source.rows == 0:
        raise source.no_rows()
    if options.weight is not None:
        check_weights(source, options.weight)

    features, left_out = [], {}
    taken = {target, options.weight, options.query, fold, *(options.ignore or ())}
    for name in dict.fromkeys(source.names if options.features is None else options.features):
        if name in taken:
            continue
        if options.features is None and source.is_index(name) and name not in (options.categorical or ()):
            left_out[name] = "a data frame's index"
        elif options.features is None and source.type_of(name) is None:
            left_out[name] = "lists, maps and structs cannot be learned from"
        else:
            features.append(_field(source, name, options))
    if not features:
        raise DataError(f"No column of {source.origin} is left to learn from. Keep one besides the target.")
    if fold is not None:
        features.append(_field(source, fold, replace(options, categorical=(fold,))))
    query = None if options.query is None else query_column(source, options.query)
    return Roles(features, _field(source, target, options), options.weight, left_out, fold, query)


def check_weights(source: Source, name: str) -> None:
    if family(source.type_of(name)) != "numbers":
        raise DataError(f"Weight column {name!r} of {source.origin} must hold numbers. Name another.")


def query_column(source: Source, name: str) -> Column:
    source.require(name, "query")
    return Column(name, _field(source, name, Options()).type)


def _named(target: str, options: Options, fold: str | None) -> dict[str, tuple[str, ...]]:
    singles = dict(zip(SINGLE_ROLES, (target, options.weight, options.query, fold), strict=True))
    lists = {option: getattr(options, option) or () for option in ("features", "ignore", "categorical")}
    return {option: () if name is None else (name,) for option, name in singles.items()} | lists


def _field(source: Source, name: str, options: Options) -> Field:
    plain = source.type_of(name)
    if plain is None:
        raise DataError(f"Column {name!r} of {source.origin} holds nested values. Flatten it, or use another.")
    categorical = family(plain) == "text" or name in (options.categorical or ())
    stored = {*source.stored_types(name)} - {pa.null()}
    narrow = categorical or stored <= SMALL_TYPES or plain.bit_width <= 32
    is_tiny = not categorical and stored and stored <= TINY_TYPES.keys()
    return Field(name, plain, categorical, narrow, np.result_type(*map(TINY_TYPES.get, stored)) if is_tiny else None)
