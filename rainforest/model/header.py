"""What a model file says of its columns and options, as JSON."""

import io
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow, to_binary
from rainforest.data.schema import BYTES, Column, plain_type
from rainforest.model.link import KINDS, Link
from rainforest.model.shape import Shape

FORMAT = 1
LINE_LEVELS = 1 << 14  # as Python objects, a million levels would take over 100 MB


class Header(NamedTuple):
    features: list[Column]
    target: Column
    options: dict[str, Any]
    rows: int  # that it learned from
    shape: Shape = Shape()
    link: Link | None = None  # for boosting

    @property
    def means_per_row(self) -> int:
        """A number, or a probability for each class."""
        return 1 if self.target.levels is None else len(self.target.levels)

    @property
    def values_per_node(self) -> int:
        """Those, or else a step of one score."""
        return 1 if self.link else self.means_per_row

    @property
    def node_classes(self) -> Column | None:
        """The target, if a node's values are shares of its classes."""
        return None if self.link or self.target.levels is None else self.target


def write_header(header: Header) -> tuple[bytes, bytes]:
    """The header, and the lines that hold its columns' levels."""
    described = {
        "format": FORMAT,
        "features": list(map(_describe, header.features)),
        "target": _describe(header.target),
        "options": header.options,
        "rows": header.rows,
        "shape": header.shape._asdict(),
        "link": header.link and header.link._asdict(),
    }
    lines = (line for column in (*header.features, header.target) for line in _level_lines(column))
    return _to_json(described), b"".join(lines)


def read_header(described: dict[str, Any], level_lines: bytes) -> Header:
    lines = iter(io.BytesIO(level_lines))
    *features, target = (_column(column, lines) for column in (*described["features"], described["target"]))
    shape = Shape(**described["shape"] | {name: tuple(described["shape"][name]) for name in ("tested", "gains")})
    return Header(
        features, target, dict(described["options"]), int(described["rows"]), shape, _link(described["link"], target)
    )


def _link(described: dict[str, Any] | None, target: Column) -> Link | None:
    if described is None:
        return None
    link = Link(described["kind"], tuple(map(float, described["base"])), tuple(map(float, described["grades"])))
    fits = link.kind in KINDS and link.classes == len(link.grades or target.levels or ())
    require(fits and len(link.base) in range(1, max(link.classes, 1) + 1), "its scores do not fit its target")
    return link


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _to_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _describe(column: Column) -> dict[str, Any]:
    zoned = pa.types.is_timestamp(column.type) and column.type.tz is not None
    stored_type = pa.timestamp(column.type.unit) if zoned else column.type
    levels = None if column.levels is None else len(column.levels)
    return {"name": column.name, "type": str(stored_type), "utc": zoned, "levels": levels}


def _level_lines(column: Column) -> Iterator[bytes]:
    for start in range(0, 0 if column.levels is None else len(column.levels), LINE_LEVELS):
        assert column.levels is not None
        levels = column.levels.slice(start, LINE_LEVELS).to_pylist()
        yield (
            _to_json([level.decode(errors="surrogateescape") for level in levels] if column.is_text else levels) + b"\n"
        )


def _column(described: dict[str, Any], lines: Iterator[bytes]) -> Column:
    arrow_type = pa.type_for_alias(described["type"])
    column = Column(str(described["name"]), pa.timestamp(arrow_type.unit, "UTC") if described["utc"] else arrow_type)
    require(plain_type(column.type) == column.type, "a column has an unknown type")
    if described["levels"] is None:
        return column
    parts = [pa.nulls(0, BYTES if column.is_text else pa.int64())]
    for _ in range(0, described["levels"], LINE_LEVELS):
        levels = json.loads(next(lines, b""))
        texts = [text.encode(errors="surrogateescape") for text in levels] if column.is_text else None
        parts.append(to_arrow(np.array(levels, np.int64)) if texts is None else to_binary(texts))
    require(sum(map(len, parts)) == described["levels"], "a column lacks some of its levels")
    return Column(column.name, column.type, pa.concat_arrays(parts))
