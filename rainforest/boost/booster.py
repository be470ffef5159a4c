"""The coordinator of boosting. For each tree it has the workers find the slopes, grows the tree from those, and has
them add it to the scores."""

import math
import operator
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from rainforest.boost import binned, scores
from rainforest.boost.losses import Loss, Mean, link_for
from rainforest.boost.scores import Findings, Turn
from rainforest.boost.steps import Steps, steps_of
from rainforest.boost.units import FINE_BITS, PACKED_BITS, Units, suited
from rainforest.data.buffers import values_of
from rainforest.data.dataset import Dataset
from rainforest.data.survey import sample_rows
from rainforest.grow.assembly import breadth_first
from rainforest.grow.draw import Draw, seeds_of
from rainforest.grow.frontier import Frontier, roots_of
from rainforest.grow.grower import Grower
from rainforest.grow.held import put_block, to_count
from rainforest.grow.job import Job
from rainforest.grow.records import Records
from rainforest.grow.spies import Forecaster
from rainforest.grow.stage import Stage
from rainforest.grow.trimming import Trim
from rainforest.model.link import Link
from rainforest.model.tree import LEAF, Tree, join_stretches
from rainforest.options import Options
from rainforest.runtime.arithmetic import LOG2_E, exps
from rainforest.runtime.arrays import offsets
from rainforest.runtime.team import Team
from rainforest.splits.words import CURVATURE

MOST_STEP = 16.0  # in log odds, before the learning rate. Newton's method overshoots wildly where a class is rare
GREATEST_L2 = 1e40  # in units; no step is then more than a rounding error
WATCHED_ROWS, WATCHED_SCORES = 10_000, 1 << 19
MOST_FINE_ROWS = 1 << 15  # of ss. With more, rounding matters less, and speed more


class Booster:
    """`dataset` counts the rows to learn from, and `options` must be settled."""

    def __init__(self, job: Job, dataset: Dataset, draw: Draw, options: Options, team: Team) -> None:
        self.stats: Counter[str] = Counter()
        self._job, self._dataset, self._options, self._team = job, dataset, options, team
        self._stage = Stage(job, dataset.blocks, team, draw)
        self.link, self._weight = self._fit_constant(draw)
        self._l2 = self._usual_weight(draw) if options.l2_regularization is None else options.l2_regularization
        self._binned = binned.BinnedGrower(self._stage, team, self.stats) if binned.suits(job) else None
        self._sample = [put_block(team.store, "sample", dataset.sample)] if dataset.sample.rows else []
        self._set_out(draw)
        self._bits = PACKED_BITS if job.method == "ss" and dataset.rows > MOST_FINE_ROWS else FINE_BITS
        unit = math.ldexp(1.0, self._bits[CURVATURE] - math.frexp(self._weight / dataset.rows)[1])
        self._units = [Units(unit, unit)] * len(self.link.base)
        # With an extent, so that no node counts as pure.
        self._root = roots_of(replace(dataset, class_rows=np.zeros(0), target_range=(0.0, 1.0)), job.layout, (0,))
        self._take(Turn(job, self.link, Loss.of(self.link, 0, self._units[0]), draw, self._binned is not None))

    def add_round(self, known: list[Tree] | None = None) -> list[Tree]:
        """A tree for each output: those that are known from an earlier run, or else new ones."""
        trees = []
        for output in range(len(self.link.base)):
            tree, grown = (known[output], None) if known else self._grow()
            trees.append(tree)
            finished = steps_of(tree, self._job) if grown is None or self._turn.draw.tails is not None else None
            self._take(replace(self._turn, trees=self._turn.trees + 1, grown=grown, finished=finished))
        return trees

    @property
    def loss(self) -> float:
        """On the training rows, or on a sample of many."""
        return self._findings.loss.value

    def close(self) -> None:
        task = partial(scores.clear, outputs=len(self.link.base))
        self._stage.run(task)
        task(self._team.store, self._sample)
        self.stats += self._stage.stats

    def _fit_constant(self, draw: Draw) -> tuple[Link, float]:
        """With the weight of all the rows."""
        target, classes = self._dataset.target, len(self._dataset.class_rows)
        totals = self._stage.total(partial(scores.weigh_targets, draw=draw, classes=classes), operator.add)
        if not classes:
            return Link("identity", (Mean(*totals).value,)), float(totals[1])
        shares = scores.class_shares(draw)
        grades = values_of(target.level_values()).astype(float).tolist() if self._options.learner == "rank" else ()
        weights = totals.astype(float) * (1 if shares is None else shares)
        return link_for(weights, bool(self._options.ordinal), tuple(grades)), float(totals.sum())

    def _usual_weight(self, draw: Draw) -> float:
        """The geometric mean, which one heavy row hardly moves."""
        if self._dataset.heaviest is None:
            return 1.0
        bits = self._stage.total(partial(scores.mean_log_weight, draw=draw), Mean.plus).value
        return float(exps(np.array([bits / LOG2_E]))[0])

    def _set_out(self, draw: Draw) -> None:
        blocks = self._dataset.blocks
        size = min(WATCHED_ROWS, WATCHED_SCORES // len(self.link.base))
        watched = sample_rows(offsets([block.rows for block in blocks]), size, self._options.random_state)
        sampled = {block.name: own for block, own in zip(blocks, watched, strict=True)}
        task = partial(scores.set_out, link=self.link, draw=draw, sampled=sampled)
        self._stage.run(task)
        task(self._team.store, self._sample)

    def _take(self, turn: Turn) -> None:
        """The pass that comes before a tree, until its units suit."""
        output, rows = turn.trees % len(self._units), self._stage.rows
        draw = replace(turn.draw, seeds=tuple(seeds_of(np.array([turn.trees]), self._options.random_state).tolist()))
        self.stats += self._stage.stats
        self._stage, units = Stage(self._job, self._dataset.blocks, self._team, draw), None
        while units != self._units[output]:
            units = self._units[output]
            self._turn = replace(turn, draw=draw, loss=Loss.of(self.link, output, units))
            found = self._findings = self._stage.total(partial(scores.take_turn, turn=self._turn), Findings.plus)
            slopes = found.mass if self.link.kind == "identity" else self._weight * units.slope
            masses = slopes + rows, self._weight * units.curvature + rows
            self._units[output] = suited(units, found.sizes, masses, self._bits)
        if self._sample:
            scores.take_turn(self._team.store, self._sample, self._turn)

    def _grow(self) -> tuple[Tree, Steps | None]:
        """The next tree, and if its rows are already on their way to its leaves, the rest of that."""
        draw, units = self._turn.draw, self._turn.loss.units
        l2 = min(self._l2 * units.curvature, GREATEST_L2)
        job, root = replace(self._job, rules=self._job.rules._replace(l2=l2)), self._root.seeded(draw.seeds)
        root.scales["weight"], root.scales["target"] = units.curvature, units.slope / units.curvature
        root.scales["root_weight"], root.errors[:] = self._weight, self._findings.chance_gain.value
        if self._binned is None:
            return self._with_steps(self._grow_by_levels(job, root), l2), None
        tree, history, ids = self._binned.grow(job, self._stage, draw, root)
        tree, leaves = self._with_steps(tree, l2), tree.nodes["feature"] == LEAF
        return tree, Steps(history, ids[leaves], tree.values[leaves, 0])

    def _grow_by_levels(self, job: Job, root: Frontier) -> Tree:
        store = self._team.store
        samples = (Forecaster(job, *to_count(store, own, job, self._turn.draw, ())) for own in self._sample)
        grower = Grower(job, self._stage, Records(1), next(samples, None))
        frontier = replace(root, sums=grower.measure(root).sums)
        while len(frontier):
            frontier = grower.step(frontier)
            self.stats["levels"] += bool(len(frontier))
        self.stats += grower.stats
        piece = grower.records.to_piece(job, [])
        trim = Trim(max_leaves=job.max_leaves if len(piece.nodes) > 2 * (job.max_leaves or 0) else None)
        return join_stretches(list(trim(breadth_first(lambda _: piece, 0, 0, 1, store), store)))

    def _with_steps(self, tree: Tree, l2: float) -> Tree:
        """In the place of each node's sum of slopes, its Newton step."""
        units = self._turn.loss.units
        steps = tree.values / np.maximum(tree.nodes["weight"] * units.curvature + l2, 1)[:, None]
        steps *= units.curvature / units.slope
        steps = steps if self.link.kind == "identity" else steps.clip(-MOST_STEP, MOST_STEP)
        return tree._replace(values=steps * self._options.learning_rate + 0.0)
