"""NDCG: how well scores order the rows of each query. Those may lie anywhere in the data, which need not fit memory."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rainforest.errors import DataError
from rainforest.model.evaluation import RankingEvaluation
from rainforest.runtime.arithmetic import LOG2_E, exact_sum, exps, logs
from rainforest.runtime.arrays import Array, join_records, offsets
from rainforest.runtime.jit import kernel, part
from rainforest.runtime.store import Shelf, Store

TOP = 10
MOST_GRADE, MOST_QUERY_ROWS = 31, 200_000
GAIN_UNIT = 2.0**-16  # whole units add up the same in any order
COPIES = 8  # of a run's bytes, while runs are sorted and gathered

ITEM = np.dtype([("query", np.int64), ("score", np.float64), ("gain", np.float64)])


class Ranked(NamedTuple):
    """Some rows."""

    items: Array

    @classmethod
    def of(cls, queries: Array, scores: Array, grades: Array, target: str) -> Ranked:
        check_grades(grades, target)
        items = np.empty(len(queries), ITEM)
        items["query"], items["score"] = queries, scores
        items["gain"] = np.rint((exps(grades / LOG2_E) - 1) / GAIN_UNIT)
        return cls(items)

    def plus(self, other: Ranked) -> Ranked:
        return Ranked(join_records([self.items, other.items]))


def check_grades(grades: Array, target: str) -> None:
    if not ((grades >= 0) & (grades <= MOST_GRADE)).all():
        raise DataError(f"Target {target!r} must hold grades of relevance from 0 to {MOST_GRADE}. Convert it to those.")


def evaluate_rankings(parts: Iterable[Ranked], query: str, store: Store, room: int) -> RankingEvaluation | None:
    """In about `room` bytes. None if there are no rows."""
    run_rows, discounts = room // (COPIES * ITEM.itemsize), 1 / logs(np.arange(2, TOP + 2))
    rows, queries, judged, total = 0, 0, 0, Fraction()
    for items in _whole_queries(parts, run_rows, query, store):
        starts = np.flatnonzero(np.r_[True, items["query"][1:] != items["query"][:-1], True])
        _check_size(np.diff(starts).max(), query)
        _discount(
            items["score"].copy(), items["gain"].copy(), starts, discounts, sums := np.empty((2, len(starts) - 1))
        )
        reached, ideal = sums[:, sums[1] > 0]
        rows, queries, judged = rows + len(items), queries + len(starts) - 1, judged + len(ideal)
        total += exact_sum(reached / ideal)
    return (
        RankingEvaluation(rows, float(total / judged) if judged else None, judged, queries - judged) if rows else None
    )


def _whole_queries(parts: Iterable[Ranked], run_rows: int, query: str, store: Store) -> Iterator[Array]:
    """The items sorted by query, a range of queries at a time. Those are hashes, so equal ranges have equal shares."""
    with Shelf(store, map(_by_query, _runs(parts, run_rows))) as runs:
        ranges = sum(map(len, runs)) // run_rows + 1
        firsts = np.array([(number << 64) // ranges - 2**63 for number in range(ranges)])
        cuts = [np.append(np.searchsorted(run["query"], firsts), len(run)).astype(np.int32) for run in runs]
        for number in range(ranges if cuts else 0):
            ends = offsets([own[number + 1] - own[number] for own in cuts])
            _check_size(ends[-1] // 2 - run_rows, query)
            items = np.empty(ends[-1], ITEM)
            for run, own, start, stop in zip(runs, cuts, ends, ends[1:], strict=False):
                items[start:stop] = run[own[number] : own[number + 1]]
            if len(items):
                yield _by_query([items])


def _runs(parts: Iterable[Ranked], run_rows: int) -> Iterator[list[Array]]:
    held, rows = [], 0
    for (items,) in parts:
        held.append(items)
        if (rows := rows + len(items)) >= run_rows:
            yield held
            held, rows = [], 0
    if rows:
        yield held


def _by_query(parts: list[Array]) -> Array:
    items = join_records(parts)
    return items.take(np.argsort(items["query"]))


def _check_size(rows: int, query: str) -> None:
    if rows > MOST_QUERY_ROWS:
        raise DataError(f"A value of {query!r} has over {MOST_QUERY_ROWS:,} rows, the limit. Is it the query's column?")


@kernel
def _discount(scores: Array, gains: Array, starts: Array, discounts: Array, out: Array) -> None:
    """Write each query's discounted gain in the order of the scores, and in the best order."""
    for query in range(len(starts) - 1):
        own = slice(starts[query], starts[query + 1])
        out[0, query] = _discounted_gain(scores[own], gains[own], discounts)
        out[1, query] = _discounted_gain(gains[own], gains[own], discounts)


@part
def _discounted_gain(scores: Array, gains: Array, discounts: Array) -> float:
    """Rows of equal score share their gains evenly, so that their order cannot matter."""
    total, place, above = 0.0, 0, np.inf
    while place < min(len(discounts), len(scores)):
        top, tied, gain = -np.inf, 1, 0.0
        for row in range(len(scores)):
            if top < scores[row] < above:
                top, tied, gain = scores[row], 1, gains[row]
            elif scores[row] == top:
                tied, gain = tied + 1, gain + gains[row]
        for discount in discounts[place : place + tied]:
            total += discount * gain / tied
        place, above = place + tied, top
    return total
