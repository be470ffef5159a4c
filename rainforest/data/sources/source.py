"""The shards of a data set, seen as one table."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa

from rainforest.data.schema import family, plain_type
from rainforest.data.sources.conditions import Condition, Test
from rainforest.data.sources.files import File, for_each_file
from rainforest.data.sources.pieces import Piece, Shard
from rainforest.data.sources.wanted import UNNAMED_INDEX
from rainforest.errors import DataError, suggest
from rainforest.runtime.arrays import batches


@dataclass
class Source:
    shards: list[Shard]  # in order. Neighbours with the same types share one dict of them
    files: list[File]
    widths: dict[str, float]  # bytes in a row, for columns whose type does not tell
    costliest: list[Shard]  # to read, one of each format
    index: Collection[str]  # the columns that were a pandas index
    notes: list[str]  # on how it is read, for the user
    unnamed: str = ""  # a remark for whoever looks in vain for a column
    tests: list[Test] = field(default_factory=list)
    _blanks_are_known: bool = False

    @cached_property
    def rows(self) -> int:
        """Before the tests."""
        return sum(shard.rows for shard in self.shards)

    @cached_property
    def origin(self) -> str:
        return self.shards[0].origin + (" and the other shards" if len(self.shards) > 1 else "")

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for shard in self._schemas for name in shard.types))

    @cached_property
    def _schemas(self) -> list[Shard]:
        return [next(run) for _, run in itertools.groupby(self.shards, lambda shard: id(shard.types))]

    def keep_rows(self, conditions: Sequence[Condition]) -> None:
        for condition in conditions:
            self.require(condition.column, "where")
            self.tests.append(condition.test(self.type_of(condition.column)))

    def require(self, name: str, option: str) -> None:
        if not any(name in shard.types for shard in self._schemas):
            remedy = self.unnamed or suggest(name, self.names)
            raise DataError(f"There is no column {name!r} (given as {option}) in {self.origin}. {remedy}")

    def no_rows(self) -> DataError:
        if self.tests and self.rows:
            return DataError(f"No row of {self.origin} passes the conditions of where (--where). Loosen them.")
        return DataError(f"There are no rows in {self.origin}. Give data with at least one row.")

    def is_index(self, name: str) -> bool:
        return name in self.index or UNNAMED_INDEX.fullmatch(name) is not None

    def is_everywhere(self, name: str) -> bool:
        return all(name in shard.types for shard in self._schemas)

    def width(self, name: str) -> float:
        """About the bytes of a value, once it is read."""
        fixed = [stored.bit_width / 8 for stored in self.stored_types(name) if _is_fixed(stored)]
        return max([self.widths.get(name, 0), *fixed])

    def reader_bytes(self, names: list[str]) -> int:
        """The least that a reader of these columns needs."""
        names = [*names, *(test.column for test in self.tests if test.column not in names)]
        return max((own.reader.reader_bytes(some) for own in self.costliest if (some := own.stored(names))), default=0)

    def check(self) -> None:
        """Refuse files that have changed or vanished since the job began."""
        list(for_each_file(File.check, self.files))

    def stored_types(self, name: str) -> dict[pa.DataType, str]:
        """Each type that a column is stored in, with a shard that does so. Every shard must have the column."""
        types = {shard.types[name]: shard.origin for shard in reversed(self._schemas) if name in shard.types}
        for shard in self._schemas:
            if name not in shard.types:
                raise DataError(
                    f"Column {name!r} is in {next(iter(types.values()))} but not in {shard.origin}. "
                    "Add it there, or leave the column or that shard out."
                )
        return types

    def families(self, name: str, expected: str | None = None) -> dict[str, str]:
        """What a column holds, each with a shard that does. Shards where it is all missing do not count."""

        def found() -> dict[str, str]:
            stored = self.stored_types(name).items()
            return {family(plain_type(own)): origin for own, origin in stored if own != pa.null()}

        if len({*(families := found()), *filter(None, [expected])}) <= 1 or self._blanks_are_known:
            return families
        # Writers give a column of nulls any type, such as pandas' double. Finding those takes a look at each shard.
        blanks = (dict.fromkeys(shard.reader.blank_columns(), pa.null()) for shard in self.shards)
        self.shards = [
            replace(own, types=own.types | more) if more else own for own, more in zip(self.shards, blanks, strict=True)
        ]
        self._blanks_are_known = True
        del self._schemas
        return found()

    def type_of(self, name: str) -> pa.DataType | None:
        """The plain type that holds a column's values in all shards; None for lists, structs and the like."""
        if len(families := self.families(name)) > 1:
            (one, here), (other, there), *_ = families.items()
            raise DataError(
                f"Column {name!r} holds {one} in {here} but {other} in {there}. "
                "Store it with one type everywhere, or leave it out."
            )
        plains = {plain_type(stored): None for stored in self.stored_types(name) if stored != pa.null()}
        if len(plains) <= 1:
            return next(iter(plains), pa.null())
        return _common_type([pa.timestamp("s") if plain == pa.date32() else plain for plain in plains])

    def schema(self, names: Sequence[str]) -> pa.Schema:
        """Types in which to copy these columns: as they are stored, where all shards agree on that."""
        fields = []
        for name in names:
            plain = self.type_of(name)
            stored = [t.value_type if pa.types.is_dictionary(t) else t for t in self.stored_types(name)]
            stored = [own for own in stored if own != pa.null()] or stored
            try:
                exact = len(set(stored)) == 1 or plain is None or all(map(pa.types.is_decimal, stored))
                fields.append((name, _common_type(stored) if exact else plain))
            except pa.ArrowException:
                raise DataError(f"Column {name!r} differs in type among {self.origin}. Give it one type.") from None
        return pa.schema(fields)

    def pieces(self, rows: int, reader_bytes: int) -> list[Piece]:
        """Pieces of about `rows` rows. What cannot be cut is one piece, which is read in batches of that size."""
        cuts = [cut for shard in self.shards for cut in shard.cut(rows)]
        groups = batches([cut.rows for cut in cuts], rows)
        return [Piece(cuts[group], self.tests, rows, reader_bytes) for group in groups]


def _common_type(types: Sequence[pa.DataType]) -> pa.DataType:
    """The narrowest Arrow type that stands for all of these."""
    schemas = [pa.schema([("column", one)]) for one in types]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def _is_fixed(stored: pa.DataType) -> bool:
    return pa.types.is_primitive(stored) and not pa.types.is_null(stored)
