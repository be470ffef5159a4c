"""From what a user passes as `data` to a source. Parquet files are known by their footers, and text by a scan."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from rainforest.data.schema import plain_type
from rainforest.data.sources.conditions import Condition, parse_conditions
from rainforest.data.sources.files import File, find_files, for_each_file, public_name
from rainforest.data.sources.matrix import Matrix, open_matrix
from rainforest.data.sources.parquet import is_parquet, read_footer
from rainforest.data.sources.partitions import Partitions
from rainforest.data.sources.pieces import Opened, Shard
from rainforest.data.sources.source import Source
from rainforest.data.sources.tables import open_table
from rainforest.data.sources.wanted import Wanted
from rainforest.data.text.opening import open_heads, open_texts
from rainforest.errors import DataError, OptionError
from rainforest.options import TEXT_OPTIONS, Options
from rainforest.runtime.progress import Progress

WHERE_TO_LOOK = "Give a Parquet or CSV file, a folder of them, or a glob."


class Entry(NamedTuple):
    """One of a list of data."""

    given: Any
    files: list[File] | None  # None for a table


class Listing:
    """What `data` names, before any of it is read."""

    def __init__(self, data: Any) -> None:
        given = data if isinstance(data, list | tuple) else [data]
        if not given:
            raise DataError(f"The list of data is empty. {WHERE_TO_LOOK}")
        self.entries = [Entry(own, find_files(os.fspath(own)) if _is_path(own) else None) for own in given]
        for entry in self.entries:
            if entry.files == []:
                raise _no_data(entry)
        self.files = [file for entry in self.entries for file in entry.files or ()]
        self.paths = [file.path for file in self.files if not file.system]
        self.folders = [own for own in given if _is_path(own) and os.path.isdir(os.path.expanduser(own))]


def open_source(listing: Listing, wanted: Wanted, options: Options, progress: Progress) -> Source:
    conditions = [condition for text in options.where or () for condition in parse_conditions(text)]
    wanted = _with_options(wanted, options, conditions)
    partitions = Partitions(listing.files, wanted)
    files, conditions = _pruned(listing, partitions, conditions, wanted, options)
    opened, notes, unnamed = _open_files(files, wanted, options, progress)

    found: list[tuple[Opened, dict[str, pa.Array]]] = []
    for entry in listing.entries:
        if entry.files is None:
            found.append((open_matrix(own) if isinstance(own := entry.given, Matrix) else open_table(own, wanted), {}))
        elif all(file in opened and opened[file] is None for file in entry.files):
            raise _no_data(entry)
        else:
            found += [(shard, partitions.keys_of(file)) for file in entry.files if (shard := opened.get(file))]
    if not found:
        raise _no_data(listing.entries[0])
    source = _assemble([own for own in found if own[0].reader.rows] or found[:1], files, notes, unnamed)
    for option in ("as_text", "as_number"):
        for name in () if option in wanted.inherited else getattr(options, option) or ():
            source.require(name, option)
    source.keep_rows(conditions)
    return source


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _no_data(entry: Entry) -> DataError:
    return DataError(f"Found no data at {public_name(os.fspath(entry.given))!r}. {WHERE_TO_LOOK}")


def _with_options(wanted: Wanted, options: Options, conditions: Sequence[Condition]) -> Wanted:
    stated = dict.fromkeys(options.as_text or (), "text") | dict.fromkeys(options.as_number or (), "numbers")
    tested = [condition.column for condition in conditions]
    kept_as_text = {name: own for name, own in wanted.stated.items() if name not in tested}
    return replace(wanted, named={*wanted.named, *tested}, stated=kept_as_text | stated)


def _pruned(
    listing: Listing, partitions: Partitions, conditions: list[Condition], wanted: Wanted, options: Options
) -> tuple[list[File], list[Condition]]:
    """The files in folders that pass the conditions, and the conditions that are left to test rows by."""
    if not (on_keys := [condition for condition in conditions if condition.column in partitions.names]):
        return listing.files, conditions
    filled = [file for file in listing.files if file.stamp[0]] or listing.files
    # A file's own column comes first. If it has another type, as times have beside a folder's date, the two differ.
    stored = _stored_types((partitions.passing(filled, on_keys) or filled)[0], wanted, options)
    on_keys = [
        own for own in on_keys if own.column not in stored or stored[own.column] == partitions.type_of(own.column)
    ]
    if not (files := partitions.passing(listing.files, on_keys)):
        return filled[:1], conditions  # for its columns
    all_files = all(entry.files is not None for entry in listing.entries)
    settled = {own.column for own in on_keys if all_files and all(own.column in dict(file.keys) for file in files)}
    return files, [own for own in conditions if own.column not in settled or own.column in stored]


def _stored_types(file: File, wanted: Wanted, options: Options) -> dict[str, pa.DataType | None]:
    """Those of text are not known yet."""
    if not is_parquet(file):
        return dict.fromkeys(name for text in open_heads([file], options, wanted) for name in text.dialect.names)
    footer = read_footer(file)
    return {} if footer is None else {name: plain_type(stored) for name, stored in footer.types.items()}


def _open_files(
    files: list[File], wanted: Wanted, options: Options, progress: Progress
) -> tuple[dict[File, Opened | None], list[str], str]:
    """None stands for a file with no data: a blank one, or a model. Then come notes, and a remark on missing names."""
    formats = dict(zip(files, for_each_file(is_parquet, files), strict=True))
    parquet, text = ([file for file, own in formats.items() if own is kind] for kind in (True, False))
    opened = dict(zip(parquet, _sharing_types(for_each_file(read_footer, parquet)), strict=True))
    if text:
        texts, notes, unnamed = open_texts(text, options, wanted, progress)
        return opened | texts, notes, unnamed
    for name in TEXT_OPTIONS:
        if getattr(options, name) is not None and name not in wanted.inherited and not _types_keys(name, files):
            raise OptionError(f"{name} applies only to delimited text, and the data has none. Drop it.")
    return opened, [], ""


def _types_keys(option: str, files: list[File]) -> bool:
    return option in ("as_text", "as_number") and any(file.keys for file in files)


def _sharing_types(footers: Iterator[Opened | None]) -> Iterator[Opened | None]:
    """Thousands of shards, each with its own dicts of a thousand columns, would fill the memory."""
    last = None
    for footer in footers:
        if footer is not None and last is not None and list(footer.types.items()) == list(last.types.items()):
            last.widths.update({name: max(width, last.widths[name]) for name, width in footer.widths.items()})
            footer = footer._replace(types=last.types, widths=last.widths)
        yield footer
        last = footer or last


def _assemble(
    found: list[tuple[Opened, dict[str, pa.Array]]], files: list[File], notes: list[str], unnamed: str
) -> Source:
    shards: list[Shard] = []
    widths: dict[str, float] = {}
    costliest: dict[type, tuple[int, Shard]] = {}
    merged: dict[Any, dict[str, pa.DataType]] = {}
    for own, keys in found:
        keys = {name: key for name, key in keys.items() if name not in own.types}  # a file's own column comes first
        if (signature := (id(own.types), *keys)) not in merged:
            merged[signature] = own.types | {name: key.type for name, key in keys.items()}
            widths |= {name: max(width, widths.get(name, 0)) for name, width in own.widths.items()}
        widths |= {name: max(key.nbytes, widths.get(name, 0)) for name, key in keys.items()}
        shards.append(Shard(own.reader, merged[signature], keys))
        if own.cost > costliest.get(type(own.reader), (0,))[0]:
            costliest[type(own.reader)] = own.cost, shards[-1]
    index = {name for own, _ in found for name in own.indexes}
    return Source(shards, files, widths, [shard for _, shard in costliest.values()], index, notes, unnamed)
