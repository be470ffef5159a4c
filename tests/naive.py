"""A slow, obvious oracle. It shares no code with the product, and sees a model only through `nodes()`."""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa

FULL_SEARCH_LEVELS = 12
SORTING_CLASSES = 4


@dataclass
class Feature:
    values: np.ndarray
    missing: np.ndarray
    categorical: bool


def read_feature(column, categorical):
    missing = np.array(column.is_null(nan_is_null=True))
    if categorical or column.type in (pa.string(), pa.large_string()):
        return Feature(np.array(column.cast(pa.string()).fill_null("").to_pylist(), object), missing, True)
    if pa.types.is_timestamp(column.type) or pa.types.is_boolean(column.type):
        column = column.cast(pa.int64())
    return Feature(np.array(column.fill_null(0)), missing, False)


def impurity(stats, criterion):
    """Impurity times weight. Stats are rows, weight, and then class weights or the weighted sum of targets."""
    weight, lanes = stats[..., 1], stats[..., 2:]
    if criterion == "entropy":
        shares = lanes / weight[..., None]
        return -(lanes * np.log2(np.where(shares > 0, shares, 1))).sum(-1)
    squares = (lanes**2).sum(-1) / weight
    return weight - squares if criterion == "gini" else -squares  # less the sum of squares, which no split changes


def gains(lefts, total, criterion, min_leaf):
    """The gain of each left side; -1 for an illegal one."""
    legal = np.minimum(lefts[:, 0], total[0] - lefts[:, 0]) >= min_leaf
    result = np.full(len(lefts), -1, np.longdouble)
    children = impurity(lefts[legal], criterion) + impurity(total - lefts[legal], criterion)
    result[legal] = np.maximum(impurity(total, criterion) - children, 0)
    return result


def sums_by_value(values, stats):
    distinct, positions = np.unique(values, return_inverse=True)
    sums = np.zeros((len(distinct), stats.shape[1]), stats.dtype)
    np.add.at(sums, positions, stats)
    return distinct, sums


def threshold_sides(values, missing, stats):
    """The left side at each distinct value, with the missing values right and then left."""
    below = sums_by_value(values[~missing], stats[~missing])[1].cumsum(0)
    return np.stack([below, below + stats[missing].sum(0)], 1).reshape(-1, stats.shape[1])


def subset_sides(values, missing, stats, criterion):
    levels = sums_by_value(values[~missing], stats[~missing])[1]
    if missing.any():
        levels = np.vstack([stats[missing].sum(0), levels])
    if len(levels) <= FULL_SEARCH_LEVELS:
        return np.array(list(itertools.product((0, 1), repeat=len(levels)))) @ levels
    classes = levels[:, 2:].sum(0)
    count = 1 if criterion == "squared_error" or np.count_nonzero(classes) <= 2 else SORTING_CLASSES
    lanes = [lane for lane in np.argsort(-classes, kind="stable")[:count] if count == 1 or classes[lane]]
    orders = [np.argsort((levels[:, 2 + lane] / levels[:, 1]).astype(float).round(12), kind="stable") for lane in lanes]
    return np.vstack([levels[order].cumsum(0) for order in orders])


def goes_left(node, feature, rows):
    values = feature.values[rows]
    if feature.categorical:
        assert {*node["categories"], *node["right_categories"]} == set(values[~feature.missing[rows]])
        left = np.isin(values, np.array(node["categories"], object))
    elif node["exact_threshold"] is None:
        left = np.ones(len(rows), bool)
    else:
        left = values <= threshold_of(node, values.dtype)
    return np.where(feature.missing[rows], node["missing"] == "left", left)


def child_of(table, node):
    """For each of any rows, by a row of `Model.nodes`."""
    column, named = table[node["feature"]], node["categories"]
    feature = read_feature(column, named is not None)
    if named is None:
        is_left = node["exact_threshold"] is None or feature.values <= threshold_of(node, feature.values.dtype)
        return np.where(feature.missing, node["missing_child"], np.where(is_left, node["left"], node["right"]))
    sides = [[own] for own in named] if node["left"] is None else [named, node["right_categories"]]
    children = {name: child for child, side in zip(node["children"], sides, strict=False) for name in side}
    names = np.datetime_as_string(np.array(column), "auto") if pa.types.is_timestamp(column.type) else feature.values
    return np.where(feature.missing, node["missing_child"], [children.get(own, node["unseen_child"]) for own in names])


def threshold_of(node, dtype):
    is_integer = dtype.kind != "f" and node["exact_threshold"].lstrip("-").isdigit()
    return dtype.type(int(node["exact_threshold"]) if is_integer else node["threshold"])


def check_midpoint(node, values, left):
    low, high, threshold = values[left].max(), values[~left].min(), threshold_of(node, values.dtype)
    assert low <= threshold < high
    if values.dtype.kind != "f":
        assert int(threshold) == (int(low) + int(high)) // 2
    elif np.isfinite([low, high]).all():
        middle = (Fraction(float(low)) + Fraction(float(high))) / 2
        assert abs(Fraction(float(threshold)) - middle) <= abs(float(np.spacing(np.nextafter(threshold, 0 * low)))) * 2


class Oracle:
    """Checks each node of a model against brute force over the training rows that reach it."""

    def __init__(self, model, table, exact_ties=True, draws=None):
        options = model.options
        self.criterion, self.exact_ties = options["criterion"], exact_ties
        weights = np.array(table[options["weight"]], float) if options["weight"] else np.ones(len(table))
        usable = np.array(table[model.target].is_null(nan_is_null=True)) == 0
        table, self.weights = table.filter(usable & (weights > 0)), weights[usable & (weights > 0)]
        self.weights *= 1 if draws is None else draws(len(table))
        declared = options["categorical"] or []
        self.features = {name: read_feature(table[name], name in declared) for name in model.features}
        self.targets = np.array(table[model.target])
        if self.criterion != "squared_error":
            self.classes, self.targets = np.unique(self.targets, return_inverse=True)
        self.max_depth = options["max_depth"] or math.inf
        self.min_leaf, self.min_split = options["min_samples_leaf"], options["min_samples_split"]
        self.min_gain = options["min_impurity_decrease"] * self.weights.sum()
        self.nodes = model.nodes().to_pylist()

    def check(self):
        """Returns how many splits were checked."""
        stack = [(self.nodes[0], np.flatnonzero(self.weights))]
        while stack:
            node, rows = stack.pop()
            stats = self.stats(rows)
            self.check_summary(node, rows, stats)
            if (left := self.check_split(node, rows, stats)) is not None:
                stack += [(self.nodes[node["left"]], rows[left]), (self.nodes[node["right"]], rows[~left])]
        return len(self.nodes) // 2

    def stats(self, rows):
        weights, targets = self.weights[rows].astype(np.longdouble), self.targets[rows]
        if self.criterion == "squared_error":
            lanes = weights * (targets.astype(np.longdouble) - np.sort(targets)[len(rows) // 2])
        else:
            lanes = weights[:, None] * (targets[:, None] == np.arange(len(self.classes)))
        return np.column_stack([np.ones_like(weights), weights, lanes])

    def check_summary(self, node, rows, stats):
        assert node["rows"] == len(rows)
        if self.criterion == "squared_error":
            targets = self.targets[rows].astype(np.longdouble)
            mean = np.average(targets, weights=self.weights[rows])
            assert abs(node["value"] - mean) <= 1e-8 * np.ptp(targets) + 1e-15 * abs(mean)
        else:
            shares = (stats[:, 2:].sum(0) / stats[:, 1].sum()).astype(float)
            np.testing.assert_allclose(node["probabilities"], shares, atol=1e-9)
            assert not self.exact_ties or node["value"] == self.classes[shares.argmax()]

    def check_split(self, node, rows, stats):
        """Which rows go left; None at a leaf."""
        targets, total = self.targets[rows], stats.sum(0)
        if node["depth"] >= self.max_depth or len(rows) < self.min_split or targets.min() == targets.max():
            assert node["feature"] is None
            return None
        scores = self.candidates(node, rows, stats)
        best = max(own.max(initial=-1) for own in scores.values())
        scale = (stats[:, 2] ** 2 / stats[:, 1]).sum() if self.criterion == "squared_error" else total[1]
        if node["feature"] is None:
            assert best < 0 or best < self.min_gain, f"node {node['node']} could gain {best}"
            return None

        feature = self.features[node["feature"]]
        left = goes_left(node, feature, rows)
        (gain,) = gains(stats[left].sum(0)[None], total, self.criterion, self.min_leaf)
        assert gain >= max(best - 1e-9 * scale, 0, self.min_gain * (1 - 1e-9)), f"node {node['node']}: {gain} < {best}"
        assert abs(node["gain"] * self.weights.sum() - gain) <= 1e-7 * scale
        present = ~feature.missing[rows]
        if node["exact_threshold"] is not None:
            check_midpoint(node, feature.values[rows][present], left[present])
        if self.exact_ties:
            ties = {name: np.flatnonzero(own >= gain - 1e-15 * scale) for name, own in scores.items()}
            assert node["feature"] == next(name for name, tied in ties.items() if len(tied)), f"node {node['node']}"
            if not feature.categorical:
                position = 2 * (len(np.unique(feature.values[rows][present & left])) - 1) + left[~present].any()
                assert position == ties[node["feature"]][0], f"node {node['node']}"
        return left

    def candidates(self, node, rows, stats):
        """The gains of each column that the node may split on, in the order that settles ties."""
        return {name: self.scores(feature, rows, stats) for name, feature in self.features.items()}

    def scores(self, feature, rows, stats):
        values, missing = feature.values[rows], feature.missing[rows]
        if feature.categorical:
            lefts = subset_sides(values, missing, stats, self.criterion)
        else:
            lefts = threshold_sides(values, missing, stats)
        return gains(lefts, stats.sum(0), self.criterion, self.min_leaf)


def mix(number):
    for _ in range(3):
        number = (number + 1) * 0x9E3779B97F4A7C15 % 2**64
        number ^= number >> 32
    return number


def tree_seed(random_state, tree, attempt):
    return mix(mix(mix(mix(random_state) + 1) + attempt) + tree) >> 1


def draw_counts(seed, rows, options):
    """How often each row is drawn."""
    wanted = options["max_samples"] or 1.0
    rate = wanted / rows if isinstance(wanted, int) else max(wanted, 1 / rows)
    chances = np.array([(mix(seed ^ row) >> 1) / 2**63 for row in range(rows)])
    if not options["bootstrap"]:
        return (chances < rate).astype(int)
    at_most = np.cumsum([math.exp(-rate) * rate**count / math.factorial(count) for count in range(15)])
    return (chances[:, None] < 1 - at_most).sum(1)


class ForestOracle(Oracle):
    """Checks one tree of a forest, on the rows and the columns that it must draw."""

    def __init__(self, model, table, exact_ties, tree):
        def draws(rows):
            for attempt in itertools.count():
                self.seed = tree_seed(model.options["random_state"], tree, attempt)
                if (counts := draw_counts(self.seed, rows, model.options)).any():
                    return counts

        super().__init__(model, table, exact_ties, draws)
        self.nodes = [node for node in self.nodes if node["tree"] == tree]
        wanted, columns = model.options["max_features"], len(self.features)
        named = {"sqrt": math.sqrt(columns), "log2": math.log2(columns), "all": columns}
        self.round = max(int(named.get(wanted, wanted * columns if isinstance(wanted, float) else wanted)), 1)

    def path(self, node):
        if node["parent"] is None:
            return mix(2**64 - 1 - self.seed)
        parent = self.nodes[node["parent"]]
        return mix(self.path(parent) + (parent["right"] == node["node"]))

    def candidates(self, node, rows, stats):
        names, path = list(self.features), self.path(node)
        for at in range(len(names) if self.round < len(names) else 0):
            other = at + ((mix(path + 2 + at) >> 32) * (len(names) - at) >> 32)
            names[at], names[other] = names[other], names[at]
        for start in range(0, len(names), self.round):
            scores = {name: self.scores(self.features[name], rows, stats) for name in names[start:][: self.round]}
            if max(own.max(initial=-1) for own in scores.values()) >= 0:
                break
        return scores


def newton_gains(lefts, total, l2, min_leaf):
    """Stats are rows, curvature and slope. An illegal split gains nothing."""

    def worth(stats):
        return stats[..., 2] ** 2 / np.maximum(stats[..., 1] + l2, 1e-300)

    legal = np.minimum(lefts[:, 0], total[0] - lefts[:, 0]) >= min_leaf
    return np.where(legal, worth(lefts) + worth(total - lefts) - worth(total), 0)


class BoostOracle:
    """Boosts along with a model that draws nothing, and checks each of its nodes against brute force."""

    def __init__(self, model, table):
        options = self.options = model.options
        weights = np.array(table[options["weight"]], float) if options["weight"] else np.ones(len(table))
        table, weights = table.filter(weights > 0), weights[weights > 0]
        self.weights = weights if np.ptp(weights) else np.ones(len(weights))
        self.features = {name: read_feature(table[name], False) for name in model.features}
        stated = options["l2_regularization"]
        self.l2 = np.exp(np.log(self.weights).mean()) if stated is None else stated
        self.nodes, self.targets = model.nodes().to_pylist(), np.array(table[model.target])
        self.kind = "identity"
        if options["task"] != "regression":
            classes, labels = np.unique(self.targets, return_inverse=True)
            self.kind = "logistic" if len(classes) == 2 or (options["ordinal"] and len(classes) > 1) else "softmax"
            positions = np.arange(len(classes))
            self.targets = labels[:, None] > positions[:-1] if self.kind == "logistic" else labels[:, None] == positions
        self.targets = self.targets.reshape(len(table), -1).astype(float)
        base = np.average(self.targets, axis=0, weights=self.weights)
        base = base if self.kind == "identity" else np.log(base / (1 - base) if self.kind == "logistic" else base)
        np.testing.assert_allclose(model.base_scores, base, rtol=1e-9, atol=1e-9)
        self.scores = np.tile(base, (len(table), 1))

    def means(self):
        if self.kind == "softmax":
            return np.exp(self.scores) / np.exp(self.scores).sum(1, keepdims=True)
        return self.scores if self.kind == "identity" else 1 / (1 + np.exp(-self.scores))

    def check(self):
        """Returns what the model should predict for each output."""
        outputs = self.scores.shape[1]
        for tree, nodes in itertools.groupby(self.nodes, lambda node: node["tree"]):
            if (output := tree % outputs) == 0:
                means = self.means().copy()
            own = means[:, output]
            steepness = outputs / max(outputs - 1, 1) if self.kind == "softmax" else 1
            curvatures = np.ones(len(own)) if self.kind == "identity" else steepness * own * (1 - own)
            stats = (
                np.column_stack([1 / self.weights, curvatures, self.targets[:, output] - own]) * self.weights[:, None]
            )
            stats[:, 0] = 1
            self.check_tree(list(nodes), stats, output)
        return self.means()

    def check_tree(self, nodes, stats, output):
        """Best first: no leaf that is left could gain more than any split that was made after it was born."""
        scale = (stats[:, 2] ** 2).sum() / stats[:, 1].mean() if stats[:, 1].any() else 0
        waiting, leaves = {0: self.study(nodes[0], np.arange(len(stats)), stats)}, 1
        while inner := [number for number in waiting if nodes[number]["feature"] is not None]:
            most = max(best for _, best in waiting.values())
            node = nodes[max(inner, key=lambda number: waiting[number][1])]
            rows, _ = waiting.pop(node["node"])
            feature = self.features[node["feature"]]
            left, present = goes_left(node, feature, rows), ~feature.missing[rows]
            gain = newton_gains(
                stats[rows[left]].sum(0)[None], stats[rows].sum(0), self.l2, self.options["min_samples_leaf"]
            )
            assert gain[0] >= most - 1e-6 * scale and abs(node["gain"] * self.weights.sum() - gain[0]) <= 1e-6 * scale
            if node["exact_threshold"] is not None:
                check_midpoint(node, feature.values[rows][present], left[present])
            for child, own in ((node["left"], rows[left]), (node["right"], rows[~left])):
                waiting[child] = self.study(nodes[child], own, stats)
            leaves += 1
        assert leaves <= (self.options["max_leaf_nodes"] or leaves)
        for number, (rows, best) in waiting.items():
            assert leaves == self.options["max_leaf_nodes"] or best <= 1e-6 * scale
            step = stats[rows, 2].sum() / max(stats[rows, 1].sum() + self.l2, 1e-300)
            step = self.options["learning_rate"] * (step if self.kind == "identity" else np.clip(step, -16, 16))
            assert abs(nodes[number]["value"] - step) <= 1e-4 * abs(step) + 1e-5 * math.sqrt(
                scale / stats[:, 1].sum() or 0
            )
            self.scores[rows, output] += nodes[number]["value"]

    def study(self, node, rows, stats):
        """The rows, and the most that a split of them gains."""
        assert node["rows"] == len(rows)
        if node["depth"] == self.options["max_depth"] or len(rows) < self.options["min_samples_split"]:
            assert node["feature"] is None
            return rows, 0
        best = 0
        for feature in self.features.values():
            column = feature.values[rows], feature.missing[rows], stats[rows]
            lefts = subset_sides(*column, "squared_error") if feature.categorical else threshold_sides(*column)
            gains = newton_gains(lefts, stats[rows].sum(0), self.l2, self.options["min_samples_leaf"])
            best = max(best, gains.max(initial=0))
        return rows, best


def ndcg(queries, scores, grades):
    """At 10, over the queries that have a relevant row. Ties share their gains."""
    each = []
    for query in set(queries[grades > 0]):
        own, gains = scores[queries == query], 2.0 ** grades[queries == query] - 1
        shared = [gains[own == score].mean() for score in sorted(own, reverse=True)]
        reached, ideal = (
            sum(gain / math.log2(place + 2) for place, gain in enumerate(order[:10]))
            for order in (shared, sorted(gains, reverse=True))
        )
        each.append(reached / ideal)
    return np.mean(each)
