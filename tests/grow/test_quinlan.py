"""ID3 and C4.5, against a plain recursion and against Weka."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from naive import gains, read_feature, sums_by_value, threshold_sides
from tables import fit, random_problem, refusal, saved_bytes

import rainforest

WEKA = Path("/usr/share/java/weka.jar")


def information(weights):
    shares = np.array([own for own in weights if own], float) / float(sum(weights))
    return -(shares * np.log2(shares)).sum()


def best_of(feature, rows, stats, min_leaf):
    """A column's greatest information gain for each unit of weight, and the information in that split."""
    values, missing, total = feature.values[rows], feature.missing[rows], stats.sum(0)
    if feature.categorical:
        branches = [*sums_by_value(values[~missing], stats[~missing])[1], *[stats[missing].sum(0)] * int(missing.any())]
        if sum(branch[0] >= min_leaf for branch in branches) < 2:
            return None
    else:
        lefts = threshold_sides(values, missing, stats)
        scores = gains(lefts, total, "entropy", min_leaf)
        if scores.max(initial=-1) < 0:
            return None
        left = lefts[np.argmax(scores >= scores.max() - 1e-10 * total[1])]
        branches = [left, total - left]
    after = sum(branch[1] * information(branch[2:]) for branch in branches) / total[1]
    return max(information(total[2:]) - after, 0), information([branch[1] for branch in branches])


def check_choices(model, table):
    options, nodes, leaves = model.options, model.nodes().to_pylist(), model.apply(table)[:, 0]
    features = {name: read_feature(table[name], False) for name in model.features}
    few = {
        name
        for name, own in features.items()
        if not own.categorical or len({*own.values[~own.missing]}) < 0.3 * len(table)
    }
    labels = np.unique(table["y"], return_inverse=True)[1]
    stats = np.column_stack([np.ones((len(table), 2)), labels[:, None] == np.arange(labels.max() + 1)])
    reached = {}
    for node in reversed(nodes):
        below = [reached[child] for child in node["children"] or ()]
        rows = reached[node["node"]] = np.concatenate(below) if below else np.flatnonzero(leaves == node["node"])
        assert len(rows) == node["rows"]
        if len({*labels[rows]}) == 1 or len(rows) < 2 * options["min_samples_leaf"]:
            continue
        found = {name: best_of(own, rows, stats[rows], options["min_samples_leaf"]) for name, own in features.items()}
        scores = {name: own[0] for name, own in found.items() if own}
        if options["algorithm"] == "c45" and scores:
            average = np.mean([gain for name, gain in scores.items() if name in few or not few & scores.keys()])
            scores = {
                name: gain / found[name][1] for name, gain in scores.items() if gain >= average - 1e-3 and gain > 1e-6
            }
        assert (node["feature"] is None) == (not scores)
        if scores:
            assert scores[node["feature"]] >= max(scores.values()) - 2e-6
            assert node["gain"] * len(table) / len(rows) == pytest.approx(found[node["feature"]][0], abs=1e-8)


@pytest.mark.parametrize("algorithm", ["id3", "c45"])
@pytest.mark.parametrize("seed", range(901, 931, 3))
def test_each_choice_is_quinlans(seed, algorithm, phase, tmp_path):
    table, options, _ = random_problem(seed, rows=250)
    fit(table, algorithm=algorithm, features=options["features"]).save(tmp_path / "model.rf")
    check_choices(rainforest.load(tmp_path / "model.rf"), table)


@pytest.mark.parametrize("seed", range(940, 964, 3))
def test_methods_limits_and_workers_change_nothing(seed, shrink, limit, tmp_path):
    table, options, _ = random_problem(seed, rows=1500)
    options |= {"algorithm": "c45", "prune": "auto"}
    expected = fit(table, **options, split_method="avc").nodes()
    shrink(subtree_rows=100)
    assert fit(table, **options, n_jobs=2).nodes().equals(expected)
    limit(node_cells=60, pass_cells=200, entries=120, frontier_nodes=4)
    assert fit(table, **options, split_method="sse").nodes().equals(expected)


def test_a_branch_for_each_category_and_for_missing_values(tmp_path):
    columns = {"kind": ["a", "b", "b", "c", None], "y": ["p", "q", "q", "r", "s"]}
    model = fit(columns, algorithm="id3")
    assert model.predict({"kind": ["a", "b", "c", None, "new"]}).tolist() == ["p", "q", "r", "s", "q"]
    assert [line.split(":")[0] for line in model.describe().splitlines()[3:]] == [
        *(f"|  kind = {kind}" for kind in "abc"),
        "|  kind is missing",
    ]
    assert saved_bytes(model, tmp_path) != saved_bytes(fit(columns), tmp_path)
    assert "id3 is for classification" in refusal(fit, columns, algorithm="id3", task="regression")


def test_id3_gives_quinlans_tree(real_data):
    model = fit(real_data / "weather_nominal.parquet", "play", algorithm="id3", prune="auto")
    assert model.nodes()["feature"].to_pylist() == ["outlook", None, "windy", "humidity", *[None] * 4]


def test_c45_on_adult(real_data):
    table = pq.read_table(real_data / "adult.parquet")
    model = fit(table[:32_561].drop_null(), "income", algorithm="c45", prune="auto")
    assert 1 - model.evaluate(table[32_561:].drop_null()).accuracy <= 0.16


def wekas_leaves(table, folder):
    """Each leaf of J48 -S that has rows: the tests on its path, and its class."""
    header = [f"@attribute {name} {{{','.join(sorted({*table[name].to_pylist()}))}}}" for name in table.column_names]
    rows = (",".join(row.values()) for row in table.to_pylist())
    (folder / "data.arff").write_text("\n".join(["@relation data", *header, "@data", *rows]))
    command = ["java", "-cp", WEKA, "weka.classifiers.trees.J48", "-S", "-no-cv", "-t", folder / "data.arff"]
    leaves, path = set(), []
    for bars, name, value, label, size in re.findall(
        r"^([| ]*)(\w+) = (\w+)(?:: (\w+) \(([\d.]+))?", subprocess.check_output(command, text=True), re.MULTILINE
    ):
        path[bars.count("|") :] = [(name, value)]
        if label and float(size):
            leaves.add((tuple(path), label))
    return leaves


def our_leaves(model):
    nodes, paths = model.nodes().to_pylist(), {0: ()}
    for node in nodes:
        for child, value in zip(
            node["children"] or (), (node["categories"] or []) + (node["right_categories"] or []), strict=True
        ):
            paths[child] = (*paths[node["node"]], (node["feature"], value))
    return {(paths[node["node"]], node["value"]) for node in nodes[1:] if node["feature"] is None}


@pytest.mark.skipif(not (WEKA.exists() and shutil.which("java")), reason="Weka is not installed")
@pytest.mark.parametrize("source", ["weather_nominal", "vote", "mushroom", *range(6)])
def test_c45_agrees_with_weka(source, request, tmp_path):
    if isinstance(source, str):
        table = pq.read_table(request.getfixturevalue("real_data") / f"{source}.parquet").drop_null()
        table = table.cast(pa.schema([(name, pa.string()) for name in table.column_names]))
    else:
        x = (rng := np.random.default_rng(source)).integers(0, [[2], [3], [3], [4], [5]], (5, 300))
        y = (x[0] * x[1] + x[2] + rng.integers(0, 3, 300)) // 2 % (2 + source % 2)
        table = pa.table({f"x{number}": own.astype(str) for number, own in enumerate([*x, y])})
    target = "class" if "class" in table.column_names else table.column_names[-1]
    table = table.drop_columns(target).append_column(target, table[target])
    assert our_leaves(fit(table, target, algorithm="c45", prune="auto")) == wekas_leaves(table, tmp_path)
