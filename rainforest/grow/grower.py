"""The grower. It settles a frontier of nodes a level at a time:

1. Cut each node's columns into intervals, and choose the cells to count by value at once: none for `sse` and `ss`,
   all for `avc`, and for `spies` those that a sample expects to matter.
2. Sweep the rows for the concise AVC sets, and the partial ones of those cells.
3. Bound every cell by the concise sets. Those that could hold the best split are alive.
4. Sweep again, only if an alive cell has not been counted by value.
5. Choose the best split among the alive values.

The same code serves large nodes, whose rows are in all the workers' blocks, and subtrees, whose rows are in one.
What does not fit a share of memory takes more passes: groups of nodes, groups of one node's columns, and windows of
the partial AVC sets.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from rainforest.grow.frontier import Frontier, children_of, concatenate
from rainforest.grow.job import Job
from rainforest.grow.passes import NO_ROWS, Answer, Counting, Plan, Rows
from rainforest.grow.records import Records
from rainforest.grow.routing import Routes
from rainforest.grow.subtraction import inherit_intervals, subtract
from rainforest.runtime.arrays import Array, batches, joined
from rainforest.splits.alive import find_alive
from rainforest.splits.branches import by_gain_ratio
from rainforest.splits.column_draws import first_of_the_best
from rainforest.splits.criteria import NO_GAIN
from rainforest.splits.grid import NO_CODES, Grid, choose_shifts, count_cells, is_open, make_grid, narrow_spans
from rainforest.splits.partial import cells_of, no_entries, only_in, rows_of, tally
from rainforest.splits.scales import real_gain, squared_error
from rainforest.splits.search import Splits, better_of
from rainforest.splits.sums import ABOVE, BELOW, LANES, WEIGHT, to_sums
from rainforest.splits.values import WANTED, Counts
from rainforest.splits.windows import END, START, Mark, Window, search_windows

type Forecast = Callable[[Frontier, Plan], Array | None]


class Grower:
    """Adds the nodes that it settles to `records`."""

    def __init__(self, job: Job, rows: Rows, records: Records, forecast: Forecast | None = None) -> None:
        self.job, self.records = job, records
        self.stats: Counter[str] = Counter()
        self.cells = 0  # in the concise AVC sets of the last step
        self._rows = rows
        self._forecast = forecast
        self._above: Counts | None = None  # the last level, if the next may subtract from it

    def step(self, frontier: Frontier) -> Frontier:
        """Settle these nodes. Returns their children, and any node that must be counted again: in a finer scale,
        or in other columns."""
        self.job = replace(self.job, cutoff=max(self.job.cutoff, self.records.cutoff(self.job.max_leaves)))
        job, limits = self.job, self.job.limits
        may_split = frontier.may_split(job)
        if not job.layout.is_measured:  # the parent's split has given such a leaf's exact counts
            self.records.add_nodes(frontier[~may_split], job.layout)
            frontier, may_split = frontier[may_split], may_split[may_split]
        counted = may_split[:, None]
        if job.draws_columns:
            frontier, drawn = frontier.drawn(job)
            counted = counted & drawn
        spans = frontier.spans_to_count(counted)
        shifts = choose_shifts(job.book, spans, frontier.rows, job.layout.lanes, job.method, limits.node_cells)
        inherited = np.zeros(shifts.shape, bool)
        if self._above is not None:
            inherited = inherit_intervals(job.book, self._above, frontier, spans, shifts)

        cells = count_cells(spans, shifts).sum(axis=1)
        self.cells = int(cells.sum())
        groups = batches(np.where(cells > limits.node_cells, limits.pass_cells + 1, cells), limits.pass_cells)
        waiting, counts = [], None
        for group in groups:
            del counts
            grids = _by_columns(spans[group], shifts[group], limits.node_cells)
            counts, left_waiting = self._settle(frontier[group], grids, inherited[group])
            waiting += left_waiting
        self._above = counts if len(groups) == 1 and job.subtracts else None
        return concatenate(waiting or [frontier[:0]])

    def weigh_roots(self, roots: Frontier, are_drawn: bool) -> Frontier:
        """The bounds want a root's centre at its mean, and gains are shares of its weight."""
        layout = self.job.layout
        if layout.weighted:  # a first look gives the scale to measure them in
            roots = self.measure(roots).rescaled(layout)
        if layout.extras or are_drawn:
            roots = self.measure(roots)
        roots.scales["root_weight"] = roots.weights
        return roots.rescaled(layout)

    def measure(self, nodes: Frontier) -> Frontier:
        """The nodes with their own sums and extents, from a pass that counts no column."""
        spans = nodes.spans_to_count(np.zeros((len(nodes), 1), bool))
        grid = make_grid(spans, np.zeros(spans.shape[:2], np.int32))
        return self._measured(nodes, self._rows.sweep(self._plan(nodes, grid)))

    def _settle(self, nodes: Frontier, grids: list[Grid], inherited: Array) -> tuple[Counts | None, list[Frontier]]:
        """Settle the nodes of one pass, or one node in a pass for each grid. Returns the counts if one pass had them
        all, and the nodes that are left waiting."""
        job, waiting, best = self.job, [], None
        spans, narrowed = nodes.spans.copy(), np.empty_like(nodes.spans)
        for grid in grids:
            plan = self._first_plan(nodes, grid, may_forecast=len(grids) == 1)
            answer = self._count(nodes, plan, inherited & is_open(grid.spans))
            if best is None:
                nodes, again = self._record(nodes, answer)
                waiting += [nodes[again].rescaled(job.layout)] if again.any() else []
                searched = np.flatnonzero(nodes.may_split(job) & ~again)
            if len(searched) == 0:
                return None, waiting
            counts = Counts(job.layout, grid, answer.concise, nodes.sums, nodes.discounts(job))
            narrow_spans(job.book, grid, counts.concise, narrowed)
            np.copyto(spans, narrowed, where=is_open(grid.spans)[..., None])
            floor = NO_GAIN if best is None or job.rules.by_column else best.tests["gain"]
            best = better_of(best, self._search(nodes, searched, counts, plan, answer.window, floor))
        assert best is not None
        nodes = replace(nodes, spans=spans)
        if job.draws_columns:
            fruitless = nodes[searched[(best.tests["gain"].reshape(len(nodes), -1)[searched] == NO_GAIN).all(axis=1)]]
            fruitless = replace(fruitless, rounds=fruitless.rounds + 1)
            waiting.append(fruitless[fruitless.rounds * job.round_columns < len(job.types)])
        return counts if len(grids) == 1 else None, [*waiting, self._split(nodes, best)]

    def _record(self, nodes: Frontier, answer: Answer) -> tuple[Frontier, Array]:
        """Record the nodes that need not be counted again in a finer scale. Returns all, and which need to be."""
        layout, again = self.job.layout, np.zeros(len(nodes), bool)
        if layout.is_measured:
            nodes = self._measured(nodes, answer)
            again = nodes.reviewed(layout).too_coarse
        self.records.add_nodes(nodes[~again], layout)
        return nodes, again

    def _plan(self, nodes: Frontier, grid: Grid) -> Plan:
        own_rows = Counting(nodes.ids, is_open(grid.spans))
        return Plan(tuple(self.records.history), nodes.ids, nodes.scales, grid, [own_rows])

    def _first_plan(self, nodes: Frontier, grid: Grid, may_forecast: bool) -> Plan:
        plan = self._plan(nodes, grid)
        if self.job.method == "avc":
            return replace(plan, wanted=grid.interval_cells(~grid.by_value(self.job.book)))
        if may_forecast and self._forecast is not None and (likely := self._forecast(nodes, plan)) is not None:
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
        sums = to_sums(self.job.layout, answer.totals)
        errors = nodes.errors
        if self.job.layout.regression and not self.job.layout.boosted:
            signed = sums[:, LANES + ABOVE] - sums[:, LANES + BELOW]
            errors = squared_error(nodes.scales, signed, sums[:, WEIGHT], answer.squares)
        return replace(nodes, sums=sums, extents=answer.extents, errors=errors)

    def _search(
        self, nodes: Frontier, searched: Array, counts: Counts, plan: Plan, first: Window, floor: Array | float
    ) -> Splits:
        job, grid = self.job, counts.grid
        alive, _ = find_alive(job.book, job.rules, counts, nodes.reviewed(job.layout).reaches, searched, floor)
        if job.method == "avc":
            alive.states[plan.wanted] = WANTED
            alive.columns[searched] |= grid.cut_columns(job.book)[searched]
        missed = alive.states == WANTED
        self.stats["values"] += int(nodes.rows[searched] @ grid.cut_columns(job.book)[searched].sum(axis=1))
        known = no_entries(job.layout)
        if plan.wanted is not None:
            counted = missed & plan.wanted
            counted[first.stop.cell :] = False
            missed &= ~counted
            self.stats["alive_values"] += sum(rows_of(part, job.layout) for part in first.parts)
            known = np.concatenate([only_in(counted, first.parts.pop()) for _ in range(len(first.parts))])
        if plan.speculative and missed.any():
            falsely_pruned = grid.pairs_of(np.flatnonzero(missed)) // len(job.book.listed)
            self.stats["false_prunings"] += len(np.unique(falsely_pruned))
        return search_windows(job.book, job.rules, counts, alive, self._windows(plan, missed, known))

    def _windows(self, plan: Plan, missed: Array, known: Array) -> Iterator[tuple[Array, Mark]]:
        """The known entries and those of the missed cells, tallied, with a pass for each window of those."""
        layout, stop = self.job.layout, START
        if not missed.any():
            yield tally(known, layout), END
            return
        while stop != END:
            window = self._rows.sweep(replace(plan, countings=(), wanted=missed, speculative=False, start=stop)).window
            self.stats["alive_values"] += sum(rows_of(part, layout) for part in window.parts)
            stop, cells = window.stop, cells_of(known)
            window.parts.append(known[(window.start.cell <= cells) & (cells < stop.cell)])
            yield tally(joined(window.parts), layout), stop

    def _split(self, nodes: Frontier, splits: Splits) -> Frontier:
        """Record the splits that gain enough, and return their children."""
        job, found = self.job, np.ones(len(nodes), bool)
        if job.rules.by_column:
            tests = splits.tests.reshape(len(nodes), -1)
            if job.draws_columns:
                columns = first_of_the_best(tests["gain"], nodes.paths)
            else:
                columns, found = by_gain_ratio(tests, nodes.sums[:, WEIGHT], job.averaged)
            splits = splits.take(np.arange(len(nodes)) * len(job.types) + columns)
        with np.errstate(over="ignore", under="ignore"):  # the square of a target may not be a float
            gains = real_gain(nodes.scales, splits.tests["gain"] + splits.tests["discount"])
        chosen = np.flatnonzero(found & (splits.tests["gain"] != NO_GAIN) & (gains >= job.least_gain))
        if len(chosen) == 0:
            return nodes[:0]
        splits, gains = splits._replace(tests=splits.tests[chosen], lefts=splits.lefts[chosen]), gains[chosen]
        children, worths = children_of(job, nodes, chosen, splits, gains, self.records.born)
        self.records.add_splits(Routes(nodes.ids[chosen], splits.tests, splits.categories), gains, worths)
        self.records.rank(np.minimum(nodes.bottlenecks[chosen], gains), job.max_leaves)
        return children


def _by_columns(spans: Array, shifts: Array, most_cells: int) -> list[Grid]:
    """The grid of some nodes; or for one that has too many cells, a grid for each of some groups of its columns."""
    if len(spans) > 1:
        return [make_grid(spans, shifts)]
    grids = []
    for columns in batches(count_cells(spans, shifts)[0], most_cells):
        own = np.full_like(spans, NO_CODES)
        own[:, columns] = spans[:, columns]
        grids.append(make_grid(own, shifts))
    return grids
