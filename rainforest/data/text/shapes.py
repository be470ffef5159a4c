"""Counting the cells of a column by *shape*: "12.5" and "73.1" are both "99.9".

A cell's kind depends only on its shape, so the patterns need to see only a sample of each.
"""

import functools
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import uint64

from rainforest.data.text.cells import DECORATION, LONG_CELL, MISSING_MARKS, SPACE, SPACES, TAB, Kind, kind_of
from rainforest.data.vocabulary import Spelling
from rainforest.runtime.arrays import Array
from rainforest.runtime.hashing import GOLDEN, scramble
from rainforest.runtime.jit import kernel, part


class Counts(NamedTuple):
    cells: Counter[Kind]
    words: set[str]  # at least two, if there are two
    padded: bool  # whether any cell has spaces around it


ZERO, MINUS, PLUS = b"0-+"
WORDS = 0  # the one shape of all cells that can only be words
DIGIT, LETTER, FOREIGN = 1, 2, 4  # a digit beside a letter makes a word, as does anything foreign
# A slot has two rows of its shape. Of long cells, the sample is the greatest. The other differs from it if any does.
SLOT = np.dtype([("shape", np.uint64), ("cells", np.int64), ("sample", np.int64), ("other", np.int64)])
FIRST_SLOTS = 1 << 9
MOST_KNOWN = 1 << 14

_known: dict[int, Kind] = {}  # by shape, where no sample is needed


@functools.cache
def _alphabet() -> tuple[Array, Array]:
    """For each byte, its class and what stands for it in a shape."""
    classes, shaped = np.full(256, FOREIGN, np.uint8), scramble(np.arange(1, 257))
    known = "".join((*MISSING_MARKS, "true", "false", "infinity"))
    classes[list((known.lower() + known.upper()).encode())] = LETTER
    classes[list(("+-.,:/eETZUC" + DECORATION[1:-1]).encode())] = 0
    classes[ord("0") : ord("9") + 1], shaped[ord("0") : ord("9") + 1] = DIGIT, shaped[ZERO]
    return classes, shaped


def count_kinds(strings: pa.Array) -> Counts:
    _, ends, data = strings.buffers()
    cells = Spelling(np.frombuffer(ends, np.int32, len(strings) + 1, 4 * strings.offset), np.frombuffer(data, np.uint8))
    for array in cells:
        array.flags.writeable = False  # some are not, and one signature must serve all
    shapes, slots = np.empty(len(strings), np.uint64), np.zeros(FIRST_SLOTS, SLOT)
    padded = _find_shapes(cells, *_alphabet(), shapes)
    while not _count_shapes(cells, shapes, slots):
        slots = np.zeros(8 * len(slots), SLOT)

    def cell(row: int) -> str:
        return cells.letters[cells.starts[row] : cells.starts[row + 1]].tobytes().decode().strip(SPACES)

    counts = Counts(Counter(), set(), padded > 0)
    for shape, count, sample, other in slots[slots["cells"] > 0].tolist():
        if (kind := _known.get(shape)) is None:
            kind = kind_of(text := cell(sample))
            if kind.family == "text":
                counts.words.update([text[:100], cell(other)[:100]] if len(counts.words) < 2 else ())
            elif len(_known) < MOST_KNOWN and not (len(text) >= LONG_CELL and text.lstrip("+-").isdigit()):
                _known[shape] = kind
        counts.cells[kind] += count
    return counts


@kernel
def _find_shapes(cells: Spelling, classes: Array, shaped: Array, shapes: Array) -> int:
    """Returns how many cells have spaces around them."""
    padded = 0
    for row in range(len(shapes)):
        start, stop = _trimmed(cells, row)
        padded += stop - start < uint64(cells.starts[row + 1] - cells.starts[row])
        shapes[row] = _shape(cells.letters, start, stop, classes, shaped)
    return padded


@kernel
def _count_shapes(cells: Spelling, shapes: Array, slots: Array) -> bool:
    """Fill the hash table `slots`, unless it is too small."""
    used = 0
    for row, shape in enumerate(shapes):
        at = (shape >> uint64(32)) & uint64(len(slots) - 1)
        while slots[at]["cells"] and slots[at]["shape"] != shape:
            at = (at + uint64(1)) & uint64(len(slots) - 1)
        slot = slots[at]
        if slot["cells"] == 0:
            slot["shape"], slot["sample"], slot["other"] = shape, row, row
            used += 1
            if 2 * used > len(slots):
                return False
        elif slot["other"] == slot["sample"] or cells.starts[row + 1] - cells.starts[row] >= LONG_CELL:
            order = _order(cells, row, slot["sample"])
            if order > 0:
                slot["sample"], slot["other"] = row, slot["sample"]
            elif order < 0:
                slot["other"] = row
        slot["cells"] += 1
    return True


@part
def _trimmed(cells: Spelling, row: int) -> tuple[int, int]:
    letters, start, stop = cells.letters, uint64(cells.starts[uint64(row)]), uint64(cells.starts[uint64(row + 1)])
    while start < stop and _is_space(letters[start]):
        start += uint64(1)
    while start < stop and _is_space(letters[stop - uint64(1)]):
        stop -= uint64(1)
    return start, stop


@part
def _is_space(letter: int) -> bool:
    return (letter == SPACE) | (letter == TAB)


@part
def _shape(letters: Array, start: int, stop: int, classes: Array, shaped: Array) -> int:
    """WORDS, or else a hash, which also tells whether the digits open with a 0."""
    if stop - start < 2:
        shape = uint64(0)
    else:
        first, second = letters[start], letters[start + uint64(1)]
        shape = uint64((first == ZERO) | (((first == MINUS) | (first == PLUS)) & (second == ZERO)))
    seen = 0
    for at in range(start, stop):
        shape = (shape << uint64(7) | shape >> uint64(57)) + shaped[letters[at]]
        seen |= classes[letters[at]]
        if seen >= DIGIT | LETTER:
            return uint64(WORDS)
    return (shape + uint64(1)) * GOLDEN


@part
def _order(cells: Spelling, one: int, other: int) -> int:
    """Above 0 if the cell in row `one` sorts later, and 0 if the two are the same."""
    (here, stop), (there, other_stop) = _trimmed(cells, one), _trimmed(cells, other)
    letters = cells.letters
    while here < stop and there < other_stop:
        if letters[here] != letters[there]:
            return 1 if letters[here] > letters[there] else -1
        here, there = here + uint64(1), there + uint64(1)
    return (here < stop) - (there < other_stop)
