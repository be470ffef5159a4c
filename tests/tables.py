"""Seeded random training problems, and short ways to train on them."""

import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import rainforest


def fit(data, target="y", **options):
    """Unpruned, unless told otherwise."""
    return rainforest.train(data, target, **{"progress": False, "prune": "none"} | options)


def boost(data, target="y", **options):
    return rainforest.train(data, target, **{"progress": False, "learner": "boost", "n_estimators": 4} | options)


def noisy(rows, classes=2, seed=0):
    """`y` has so many classes, or with 0 is a number. It depends on all but `noise`."""
    rng = np.random.default_rng(seed)
    x, kind = rng.standard_normal((3, rows)), rng.integers(0, 20, rows)
    score = x[0] + np.abs(x[1]) + np.sin(kind) + 0.5 * rng.standard_normal(rows)
    y = np.char.add("c", np.digitize(score, np.linspace(-1, 2.6, classes + 1)[1:-1]).astype(str)) if classes else score
    gaps = pa.array(x[1].astype("f4"), mask=rng.random(rows) < 0.1)
    return pa.table({"x": x[0], "gaps": gaps, "kind": kind.astype(str), "noise": x[2], "y": y})


def random_model(seed, rows=None, unsigned=True):
    """Of any kind, and a table whose last third brings it what it never saw."""
    table, options, _ = random_problem(seed, rows)
    for at, column in enumerate(table.columns):
        if column.type == pa.uint64() and not unsigned:
            table = table.set_column(
                at, table.column_names[at], pc.bit_wise_xor(column.chunk(0).view(pa.int64()), -(2**63))
            )
    criterion = options.pop("criterion")
    is_classes = criterion != "squared_error"
    options["task"] = "classification" if is_classes else "regression"
    if seed % 7 == 0:
        options["categorical"] = [name for name in options["features"] if len(table[name].unique()) < 30]
    kind = ["tree", "forest", "boost", "c45" if is_classes else "boost", "rank"][seed // 3 % 5]
    if kind == "rank":
        grades = np.unique(table["y"], return_inverse=True)[1] % (2 + seed % 4) * 1.5
        table = table.drop_columns("y").append_column("y", pa.array(grades))
        table = table.append_column("query", pa.array(np.arange(len(table)) // 10))
        options |= {"task": None, "query": "query", "ordinal": bool(seed % 2)}
    options |= {"algorithm": kind} if kind == "c45" else {"learner": kind, "n_estimators": 3 * (kind != "tree") or None}
    return fit(table[: len(table) * 2 // 3], **options), table


def saved_bytes(model, folder):
    model.save(folder / "bytes.rf")
    return (folder / "bytes.rf").read_bytes()


def as_read(data, folder, **options):
    """The table that every command sees in the data."""
    out = tempfile.mkdtemp(dir=folder, prefix="_")
    return pa.concat_tables(map(pq.read_table, rainforest.shard(data, out, progress=False, **options)))


def refusal(call, *arguments, **options):
    with pytest.raises(rainforest.RainforestError) as raised:
        call(*arguments, **options)
    return str(raised.value)


def write_shards(table, folder, cuts=(), **parquet_options):
    folder.mkdir()
    for number, (start, stop) in enumerate(zip([0, *cuts], [*cuts, len(table)], strict=True)):
        pq.write_table(table.slice(start, stop - start), folder / f"part-{number:03}.parquet", **parquet_options)
    return folder


def random_column(rng, rows):
    """An Arrow array of some awkward kind, and numbers that follow it."""
    normal = rng.standard_normal(rows)
    steps = np.rint(normal * rng.choice([0.7, 3, 40])).astype(np.int64)
    levels = rng.integers(0, rng.choice([2, 5, 11, 40]), rows)
    values, signal = [
        (normal, normal),
        (np.exp(8 * normal).astype("f4"), normal),
        (np.where(normal < 0.3, 0, normal), normal),
        (1 + steps * 2.0**-52, steps),
        (steps.astype("i4"), steps),
        (steps + 2**60, steps),
        (steps.astype("u8") + np.uint64(2**63), steps),
        (np.where(np.abs(normal) > 1.5, np.copysign(np.inf, normal), normal.clip(-1.5, 1.5) * 1e308), normal),
        (steps.astype("datetime64[s]"), steps),
        (normal > 0, normal),
        (np.char.add("c", levels.astype(str)), rng.standard_normal(40)[levels]),
        (np.char.add("c", levels.astype(str)), rng.standard_normal(40)[levels]),
    ][rng.integers(12)]
    missing = rng.random(rows) < rng.choice([0, 0, 0.05, 0.6])
    signal = np.where(missing, rng.standard_normal(), signal / (signal.std() or 1))
    return pa.array(values, mask=missing), signal


def random_problem(seed, rows=None):
    """A table, options to train on it with, and whether its ties are exact in fixed point."""
    rng = np.random.default_rng(seed)
    rows = rows or int(rng.choice([6, 40, 300, 900]))
    columns, signals = zip(*(random_column(rng, rows) for _ in range(rng.integers(1, 6))), strict=True)
    table = {f"x{number}": column for number, column in enumerate([*columns, columns[0]])}  # the copy always ties
    score = rng.standard_normal(len(signals)) @ signals * rng.choice([0, 1, 5]) + rng.standard_normal(rows)
    criterion = ["gini", "entropy", "squared_error"][seed % 3]
    exact_ties = True
    if criterion != "squared_error":
        cuts = np.sort(rng.choice(score, rng.choice([1, 1, 2, 6, 25])))
        table["y"] = np.searchsorted(cuts, score)
    elif rng.random() < 0.5:
        table["y"] = np.rint(score)
    else:
        table["y"], exact_ties = np.sinh(score / score.std() * rng.choice([1, 6])) + rng.choice([0, 1e6]), False
    options = {
        "criterion": criterion,
        "features": [name for name in table if name != "y"],
        "min_samples_leaf": int(rng.choice([1, 1, 3, 10])),
        "min_samples_split": int(rng.choice([2, 2, 15])),
        "max_depth": [None, 3, 7][rng.integers(3)],
    }
    if (weighting := rng.integers(4)) < 2:
        whole = np.append(1, rng.integers(0, 4, rows - 1))
        table["w"], options["weight"] = whole if weighting else rng.lognormal(0, 2, rows), "w"
        exact_ties &= bool(weighting)
    return pa.table(table), options, exact_ties


def mostly_alike(seed, rows, columns):
    """Columns in which most rows are zero, missing or of one category, and a score that depends on some."""
    rng, table = np.random.default_rng(seed), {}
    x, is_rare = rng.standard_normal((columns, rows)), rng.random((columns, rows)) < rng.random((columns, 1)) / 8
    for number, (values, rare) in enumerate(zip(x, is_rare, strict=True)):
        table[f"x{number}"] = [
            pa.array(values * rare),
            pa.array(values.astype("f4"), mask=~rare),
            pa.array(rare.astype("i1")),
            pa.array(np.where(rare, np.rint(2 * values), 1).astype(int).astype(str)),
        ][number % 4]
    return pa.table(table), (x * is_rare)[:8].sum(axis=0) + 0.3 * rng.standard_normal(rows)
