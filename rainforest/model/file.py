"""The model file: a Parquet table with a row for each node, and a header in its metadata.

A model is held as the bytes of its file, in memory while they are few. It is written, checked and read a row group at
a time, so it may be larger than memory.
"""

import hashlib
import io
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rainforest.data.overwriting import check_output
from rainforest.data.sources.parquet import MARKS, MODEL_KEY, is_model
from rainforest.errors import ModelFileError, ResourceError, reason
from rainforest.model.columns import SCHEMA, WRITING, add_to, from_table, to_table
from rainforest.model.contents import Contents
from rainforest.model.header import FORMAT, Header, read_header, require, write_header
from rainforest.model.shape import Measure, Numbering, Shape
from rainforest.model.tree import LEAF, LEFT, NODE, RIGHT, UNSEEN, Tree, join_stretches
from rainforest.runtime.arrays import Array
from rainforest.runtime.memory import MIB, breathe
from rainforest.runtime.output import PathLike, new_file, resolve
from rainforest.runtime.scratch import default_parent, no_scratch

LEVELS_KEY, CHECKSUM_KEY = b"rainforest.levels", b"rainforest.sha256"
GROUP_BYTES = 2 * MIB  # about, in a row group
LOADED_BYTES = 32 * MIB  # a larger file is held on disk
MOST_HEADER_BYTES = 2**31 - 1

DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, pa.ArrowException)


class ModelFile:
    def __init__(self, contents: Contents, header: Header) -> None:
        self.contents, self.header = contents, header

    def tables(self) -> Iterator[pa.Table]:
        file = _open(self.contents.open())
        for number in range(file.num_row_groups):
            breathe()
            yield file.read_row_group(number, use_threads=False)

    def stretches(self, trees: range | None = None) -> Iterator[Tree]:
        """Consecutive runs of the nodes, of all the trees or of some."""
        numbering = Numbering()
        for stretch in (from_table(table, self.header.values_per_node) for table in self.tables()):
            if trees is None:
                yield stretch
                continue
            start, stop = np.searchsorted(numbering(stretch)["tree"], [trees.start, trees.stop])
            if start < stop:
                yield stretch.stretch(start, stop)
            if stop < len(stretch.nodes):
                return

    def put_away(self, path: Path) -> Callable[[], ModelFile]:
        """In a scratch file, which is not held open. Returns the way to get it back."""
        try:
            with path.open("wb") as file:
                shutil.copyfileobj(self.contents.open(), file)
        except OSError as error:
            raise no_scratch(path.parents[1], error) from None
        header = self.header
        return lambda: ModelFile(Contents(path.open("rb")), header)

    def save(self, path: PathLike) -> None:
        check_model_path(path)
        with new_file(path) as unfinished, unfinished.open("wb") as file:
            shutil.copyfileobj(self.contents.open(), file)


def check_model_path(path: PathLike, inputs: Sequence[PathLike] = ()) -> None:
    check_output(path, inputs, is_model)


def node_bytes(width: int, category_counts: Array) -> Array:
    return NODE.itemsize + 8 * width + 4 * category_counts


def write_model(header: Header, stretches: Iterable[Tree], kept: int, spill: Path) -> ModelFile:
    """The model of these runs of nodes. Beyond `kept` bytes it goes to a nameless file in the folder `spill`."""
    stream = tempfile.SpooledTemporaryFile(kept, dir=str(spill))  # noqa: SIM115 (the model owns it)
    digest, measure = hashlib.sha256(), Measure()
    try:
        with pq.ParquetWriter(stream, SCHEMA, **WRITING) as writer:
            for group in _row_groups(stretches):
                writer.write_table(table := to_table(group))
                add_to(digest, table)
                measure.add(group)
            header = header._replace(shape=measure.shape)
            described, levels = write_header(header)
            digest.update(described)
            digest.update(levels)
            writer.add_key_value_metadata({MODEL_KEY: described, LEVELS_KEY: levels, CHECKSUM_KEY: digest.hexdigest()})
        return ModelFile(Contents(stream), header)
    except OSError as error:
        raise no_scratch(spill, error) from None


def read_model(path: PathLike) -> ModelFile:
    """A copy of the file, so that the model stays as it was checked whatever becomes of that."""
    name = repr(os.fspath(path))
    try:
        if not resolve(path).is_file():
            raise ModelFileError(f"There is no model file {name}. Give the file that training saved.")
        with resolve(path).open("rb") as original:
            return read_stream(original, name)
    except OSError as error:
        raise ModelFileError(f"Cannot read {name}: {reason(error)}. Make it readable.") from None


def read_stream(original: IO[bytes], name: str) -> ModelFile:
    """Everything in it is checked here, since the kernels trust the tree."""
    if not MARKS[0].startswith(original.read(len(MARKS[0]))):
        raise ModelFileError(f"{name} is not a rainforest model. Give the file that training saved.")
    try:
        metadata = _open(original).metadata
        if not is_model(metadata):
            raise ModelFileError(f"{name} holds Parquet data, not a model. Give the file that training saved.")
        metadata = metadata.metadata
        described = json.loads(metadata[MODEL_KEY])
        if described["format"] > FORMAT:
            raise ModelFileError(f"{name} is in model format {described['format']}, a later one. Upgrade rainforest.")
        model = ModelFile(_copy_of(original), read_header(described, metadata[LEVELS_KEY]))
        model.header = model.header._replace(shape=_check(model, metadata))
        return model
    except DAMAGE as error:
        raise ModelFileError(
            f"{name} is not a whole rainforest model: {reason(error)}. Copy it again, or train it again."
        ) from None


def _open(stream: IO[bytes]) -> pq.ParquetFile:
    return pq.ParquetFile(stream, pre_buffer=False, thrift_string_size_limit=MOST_HEADER_BYTES)


def _copy_of(original: IO[bytes]) -> Contents:
    size = original.seek(0, os.SEEK_END)
    original.seek(0)
    if size <= LOADED_BYTES:
        return Contents(io.BytesIO(original.read()))
    try:
        copy = tempfile.TemporaryFile(dir=default_parent())  # noqa: SIM115 (the model owns it)
        shutil.copyfileobj(original, copy)
        return Contents(copy)
    except OSError as error:
        raise ResourceError(
            f"Cannot copy the model to {str(default_parent())!r}: {reason(error)}. Make room, or set TMPDIR."
        ) from None


def _row_groups(stretches: Iterable[Tree]) -> Iterator[Tree]:
    """The nodes again, cut at places that depend only on the model."""
    held: list[Tree] = []
    filled = 0
    for stretch in stretches:
        ends = filled + np.cumsum(node_bytes(stretch.values.shape[1], np.diff(stretch.category_starts)))
        cuts = np.flatnonzero(np.diff(ends // GROUP_BYTES, prepend=0)) + 1
        for start, stop in itertools.pairwise([0, *cuts]):
            yield join_stretches([*held, stretch.stretch(start, stop)])
            held = []
        if (start := cuts[-1] if len(cuts) else 0) < len(ends):
            held.append(stretch.stretch(start, len(ends)))
        filled = ends[-1] % GROUP_BYTES
    if held:
        yield join_stretches(held)


def _check(model: ModelFile, metadata: dict[bytes, bytes]) -> Shape:
    features, shape = model.header.features, model.header.shape
    levels = np.array([-1 if column.levels is None else len(column.levels) for column in features] + [-1])
    digest, measure = hashlib.sha256(), Measure()
    for table in model.tables():
        group = from_table(table, model.header.values_per_node)
        nodes = group.nodes
        require(_has_its_children(group), "its nodes are no tree")
        require(_within(nodes["feature"], LEAF, len(features) - 1), "a node tests an unknown column")
        require(_within(nodes["missing"], UNSEEN, RIGHT) and _within(group.branches, 0, RIGHT), "a branch is unknown")
        require(_within(nodes["heaviest"], 0, np.maximum(nodes["children"] - 1, 0)), "a branch is unknown")
        require(
            ((np.diff(group.category_starts) > 0) == (levels[nodes["feature"]] >= 0)).all()
            and len(group.categories) == len(group.branches) == group.category_starts[-1]
            and _within(group.categories, 0, levels[group.category_features()] - 1),
            "categories do not fit their columns",
        )
        add_to(digest, table)
        measure.add(group)
    digest.update(metadata[MODEL_KEY])
    digest.update(metadata[LEVELS_KEY])
    require(digest.hexdigest().encode() == metadata[CHECKSUM_KEY], "its checksum is wrong")
    counts_agree = measure.shape._replace(gains=()) == shape._replace(gains=())
    require(counts_agree and shape.trees and measure.numbering.ends_a_tree, "its nodes are no tree")
    return measure.shape


def _has_its_children(group: Tree) -> bool:
    nodes = group.nodes
    branches = np.diff(group.category_starts) + (nodes["missing"] == RIGHT)
    many = (nodes["children"] > 2) & (nodes["children"] == branches) & (nodes["missing"] != LEFT)
    return bool(np.where(nodes["feature"] == LEAF, nodes["children"] == 0, (nodes["children"] == 2) | many).all())


def _within(values: Array, low: Any, high: Any) -> bool:
    return bool(((low <= values) & (values <= high)).all())
