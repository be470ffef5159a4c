"""The grower. It settles a frontier of nodes a level at a time:

1. Cut each node's columns into intervals, and choose the cells to count by value at once: none for `sse` and `ss`,
   all for `avc`, and for `spies` those that a sample expects to matter.
2. Sweep the rows for the concise AVC sets, and the partial ones of those cells.
3. Bound every cell by the concise sets. Those that could hold the best split are alive.
4. Sweep again, only if an alive cell has not been counted by value.
5. Choose the best split among the alive values.

The same code serves large nodes, whose rows are in all the workers' blocks, and subtrees, whose rows are in one.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rainforest.grow.frontier import Frontier, children_of, concatenate
from rainforest.grow.job import Job
from rainforest.grow.passes import NO_ROWS, Answer, Counting, Plan, Rows
from rainforest.grow.records import Records
from rainforest.grow.routing import Routes
from rainforest.grow.subtraction import inherit_intervals, subtract
from rainforest.runtime.arrays import Array, batches
from rainforest.splits.criteria import ENTROPY, ENTROPY_STEP, NO_GAIN
from rainforest.splits.grid import Grid, choose_shifts, count_cells, is_open, make_grid, narrow_spans
from rainforest.splits.partial import only_in, rows_of, tally
from rainforest.splits.pruning import find_alive
from rainforest.splits.scales import is_too_coarse, reaches
from rainforest.splits.search import Splits, choose_splits
from rainforest.splits.sums import to_sums
from rainforest.splits.values import WANTED, Counts

GAIN_TOLERANCE = 1e-12  # so that a gain equal to the minimum is not lost to rounding

Forecast = Callable[[Frontier, Plan], Array | None]


class Grower:
    """Grows the nodes with ids below `roots`. One pass holds at most about `pass_bytes` of concise AVC sets."""

    def __init__(self, job: Job, rows: Rows, roots: int, pass_bytes: int, forecast: Forecast | None = None) -> None:
        self.job = job
        self.records = Records(roots)
        self.stats: Counter[str] = Counter()
        self._rows = rows
        self._pass_cells = pass_bytes // (8 * (job.layout.lanes + job.layout.extras))
        self._forecast = forecast
        self._above: Counts | None = None  # the last level, if the next may subtract from it

    def step(self, frontier: Frontier) -> Frontier:
        """Settle these nodes. Returns their children, and any node that must be counted again."""
        job = self.job
        may_split = frontier.may_split(job)
        if not job.layout.extras:  # the parent's split has given such a leaf's exact counts
            self.records.add_nodes(frontier[~may_split], job.layout)
            frontier, may_split = frontier[may_split], may_split[may_split]
        spans = frontier.spans_to_count(may_split)
        shifts = choose_shifts(job.book, spans, frontier.rows, job.layout.lanes, job.method)
        inherited = np.zeros(shifts.shape, bool)
        if self._above is not None:
            inherited = inherit_intervals(job.book, self._above, frontier, spans, shifts)

        waiting = []
        groups = batches(count_cells(spans, shifts).sum(axis=1), self._pass_cells)
        for group in groups:
            counts, left_waiting = self._settle(
                frontier[group], make_grid(spans[group], shifts[group]), inherited[group]
            )
            waiting += left_waiting
        self._above = counts if len(groups) == 1 and not job.layout.extras else None
        return concatenate(waiting or [frontier[:0]])

    def measure(self, nodes: Frontier) -> Frontier:
        """The nodes with their own sums and extents, from a pass that counts no column."""
        spans = nodes.spans_to_count(np.zeros(len(nodes), bool))
        grid = make_grid(spans, np.zeros(spans.shape[:2], np.int32))
        return self._measured(nodes, self._rows.sweep(self._plan(nodes, grid)))

    def _settle(self, nodes: Frontier, grid: Grid, inherited: Array) -> tuple[Counts, list[Frontier]]:
        """Settle the nodes of one pass. Returns their counts, and the nodes that they leave waiting."""
        layout = self.job.layout
        plan = self._first_plan(nodes, grid)
        answer = self._count(nodes, plan, inherited)
        again, waiting = np.zeros(len(nodes), bool), []
        if layout.extras:
            nodes = self._measured(nodes, answer)
            again = is_too_coarse(layout, nodes.scales, nodes.sums, nodes.extents)
            waiting += [nodes[again].rescaled(layout)] if again.any() else []
        self.records.add_nodes(nodes[~again], layout)
        counts = Counts(layout, grid, answer.concise, nodes.sums)
        if len(searched := np.flatnonzero(nodes.may_split(self.job) & ~again)):
            waiting.append(self._split(nodes, counts, self._search(nodes, searched, counts, plan, answer.entries)))
        return counts, waiting

    def _plan(self, nodes: Frontier, grid: Grid) -> Plan:
        own_rows = Counting(nodes.ids, is_open(grid.spans))
        return Plan(tuple(self.records.history), nodes.ids, nodes.scales, grid, [own_rows])

    def _first_plan(self, nodes: Frontier, grid: Grid) -> Plan:
        plan = self._plan(nodes, grid)
        if self.job.method == "avc":
            return replace(plan, wanted=grid.interval_cells(~grid.by_value(self.job.book)))
        if self._forecast is not None and (likely := self._forecast(nodes, plan)) is not None:
            return replace(plan, wanted=likely, speculative=True)
        return plan

    def _count(self, nodes: Frontier, plan: Plan, inherited: Array) -> Answer:
        if self._above is None or not inherited.any():
            return self._rows.sweep(plan)
        sides = (nodes.ids, is_open(plan.grid.spans) & ~inherited), (nodes.siblings, inherited)
        countings = [Counting(np.where(pairs.any(axis=1), ids, NO_ROWS), pairs) for ids, pairs in sides]
        answer = self._rows.sweep(replace(plan, countings=countings))
        subtract(self._above, nodes.parents, plan.grid, inherited, answer.concise)
        return answer

    def _measured(self, nodes: Frontier, answer: Answer) -> Frontier:
        return replace(nodes, sums=to_sums(self.job.layout, answer.totals), extents=answer.extents)

    def _search(self, nodes: Frontier, searched: Array, counts: Counts, plan: Plan, entries: list[Array]) -> Splits:
        job, grid = self.job, counts.grid
        alive, _ = find_alive(job.book, job.rules, counts, reaches(job.layout, nodes.scales, nodes.extents), searched)
        wanted = alive.states == WANTED
        missed = wanted if plan.wanted is None else wanted & ~plan.wanted
        self.stats["values"] += int(nodes.rows[searched] @ grid.cut_columns(job.book)[searched].sum(axis=1))
        self.stats["alive_values"] += sum(rows_of(part, job.layout) for part in entries)
        entries = [only_in(wanted, part) for part in entries]
        if missed.any():
            second = self._rows.sweep(replace(plan, countings=(), wanted=missed, speculative=False))
            entries += second.entries
            self.stats["alive_values"] += sum(rows_of(part, job.layout) for part in second.entries)
            if plan.speculative:
                falsely_pruned = grid.pairs_of(np.flatnonzero(missed)) // len(job.book.listed)
                self.stats["false_prunings"] += len(np.unique(falsely_pruned))
        return choose_splits(job.book, job.rules, counts, alive, tally(np.concatenate(entries), job.layout))

    def _split(self, nodes: Frontier, counts: Counts, splits: Splits) -> Frontier:
        """Record the splits that gain enough, and return their children."""
        job, scales = self.job, nodes.scales
        with np.errstate(over="ignore", under="ignore"):  # the square of a target may not be a float
            gains = splits.tests["gain"] / (scales["weight"] * job.root_weight) / scales["target"] / scales["target"]
        least = job.min_gain * (1 - GAIN_TOLERANCE) - ENTROPY_STEP * (job.rules.criterion == ENTROPY)
        chosen = (splits.tests["gain"] != NO_GAIN) & (gains >= least)
        if not chosen.any():
            return nodes[:0]
        spans = np.empty_like(nodes.spans)
        narrow_spans(job.book, counts.grid, counts.concise, spans)
        splits = Splits(splits.tests[chosen], splits.lefts[chosen], splits.categories)
        children = children_of(job, replace(nodes, spans=spans), np.flatnonzero(chosen), splits, self.records.born)
        self.records.add_splits(Routes(nodes.ids[chosen], splits.tests, splits.categories), gains[chosen])
        return children
