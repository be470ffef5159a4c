"""Write a benchmark's data: `workloads.py NAME ROWS SEED FOLDER`. The target is `y`."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from rainforest.data import quest
from rainforest.runtime.output import new_folder

SHARD_ROWS, GROUP_ROWS = 1_000_000, 250_000


def applicants(generator, rows):
    people, in_a = quest.draw(generator, rows, function=7, perturbation=0.05)
    narrow = {name: values.astype("f4" if values.dtype.kind == "f" else "i4") for name, values in people.items()}
    return narrow | {"y": in_a.astype("i1")}


def measurements(generator, rows, target):
    """28 continuous columns, every fourth skewed. Seven act strongly and not linearly, 13 weakly, and 8 not at all."""
    normal = generator.standard_normal((28, rows), "f4")
    a, b, c, d, e, f, g = normal[:7]
    signal = a * b + np.sin(2 * c) + (np.abs(d) - 0.8) + e / 2 - np.where(g > 0, 0.4 * f, 0) + 0.15 * sum(normal[7:20])
    columns = {f"x{number}": values if number % 4 else np.exp(values) for number, values in enumerate(normal)}
    if target == "two classes":
        return columns | {"y": (generator.logistic(signal) > 0).astype("i1")}
    if target == "noise":
        return columns | {"y": generator.integers(0, 2, rows, "i1")}
    if target == "ten classes":
        return columns | {"y": np.digitize(generator.normal(signal, 0.5), np.linspace(-2.5, 2.5, 9)).astype("i1")}
    return columns | {"y": generator.normal(signal)}


def shaped(name, generator, rows):
    """Shapes that strain a memory budget."""
    x = generator.standard_normal((1000 if name == "wide" else 10, rows), "f4")
    signal = generator.normal(x[0] * x[1] + x[2])
    columns = {f"x{number}": values for number, values in enumerate(x)}
    if name == "classes":
        return columns | {"y": (np.floor(20 * x[0] + 5 * x[1] + signal) % 100).astype("i1")}
    if name == "categories":
        users = generator.integers(0, 1_000_000, rows)
        columns["user"], signal = np.char.add("user_", users.astype(str)), signal + np.sin(users)
    return columns | {"y": (signal > 0).astype("i1")}


def of_width(generator, rows, columns):
    x = generator.standard_normal((columns, rows), "f4")
    signal = x[0] * x[1] + np.sin(2 * x[2]) + x[3 : 3 + columns // 4].sum(axis=0) / np.sqrt(columns // 4)
    return {f"x{number}": values for number, values in enumerate(x)} | {
        "y": (generator.logistic(signal) > 0).astype("i1")
    }


def one_hot(generator, rows):
    """Ten categories of 30 levels, some far commoner than others, as a column of 0 and 1 for each level."""
    levels, effects = (
        (30 * generator.random((10, rows)) ** 2).astype(int),
        np.random.default_rng(0).normal(size=(10, 30)),
    )
    terms = np.take_along_axis(effects, levels, axis=1)
    columns = {f"x{at}_{level}": (own == level).astype("i1") for at, own in enumerate(levels) for level in range(30)}
    return columns | {"y": (generator.logistic(terms[0] * terms[1] + terms[2:].sum(axis=0) / 2) > 0).astype("i1")}


def each_feature(change):
    return lambda columns, generator: {
        name: own if name == "y" else change(own, generator) for name, own in columns.items()
    }


def with_strings(columns, generator):
    """Six columns become text, of 10 to 50,000 levels in no order."""
    for number, levels in zip((1, 2, 3, 5, 6, 7), (50_000, 1000, 100, 10_000, 30, 10), strict=True):
        names = np.char.add("level_", np.random.default_rng(levels).permutation(levels).astype(str))
        columns[f"x{number}"] = names[(levels / (1 + np.exp(-1.7 * columns[f"x{number}"]))).astype(int) % levels]
    return columns


def with_classes(columns, generator):
    return columns | {
        "y": (np.floor(20 * columns["x1"] + 5 * columns["x2"] + 3 * generator.normal(columns["y"])) % 100).astype("i1")
    }


# Of `dense`
VARIANTS = {
    "float64": each_feature(lambda x, generator: generator.normal(x, 1e-6)),
    "heavy_tails": each_feature(lambda x, _: np.sinh(8 * np.arcsinh(x))),
    "heavy_ties": each_feature(lambda x, _: np.rint(2 * x)),
    "mostly_missing": each_feature(lambda x, generator: pa.array(x, mask=generator.random(len(x)) < 0.8)),
    "mostly_zero": each_feature(lambda x, generator: x * (generator.random(len(x)) < 0.1)),
    "strings": with_strings,
    "100_classes": with_classes,
    "weights": lambda columns, generator: columns | {"w": generator.lognormal(0, 1, len(columns["y"]))},
    "sorted_rows": lambda columns, _: pa.table(columns).sort_by([("y", "ascending"), ("x4", "ascending")]),
}


def draw(name, generator, rows):
    targets = {"dense": "two classes", "multi": "ten classes", "dense_reg": "numbers", "noise": "noise"}
    if name in VARIANTS:
        return VARIANTS[name](measurements(generator, rows, "two classes"), generator)
    if name == "one_hot":
        return one_hot(generator, rows)
    if name.endswith("_columns"):
        return of_width(generator, rows, int(name.split("_")[0]))
    if name in targets:
        return measurements(generator, rows, targets[name])
    return shaped(name, generator, rows) if name in ("wide", "classes", "categories") else applicants(generator, rows)


def orders(generator, rows):
    """Text as a shop might export it, with quotes, dates and blanks."""
    words = np.array([f"{size} {thing}" for size in ("small", "large, boxed") for thing in ("kettle", "lamp", "rug")])
    price = np.round(generator.lognormal(3, 1, rows), 2)
    return {
        "customer": np.char.add("c", generator.integers(0, 10**5, rows).astype(str)),
        "placed": (1_700_000_000 + generator.integers(0, 10**7, rows)).astype("datetime64[s]"),
        "item": generator.choice(words, rows),
        "country": generator.choice(["NA", "DE", "BR", "JP"], rows),
        "count": generator.integers(1, 9, rows),
        "price": pa.array(price, mask=generator.random(rows) < 0.1),
        "margin": generator.random(rows),
        "y": np.where(generator.lognormal(3, 1, rows) < price, "yes", "no"),
    }


def write_text(name, rows, seed, folder):
    """One file, with a header."""
    with (folder / name).open("wb") as file:
        for start in range(0, rows, SHARD_ROWS):
            generator, count = np.random.default_rng([seed, start]), min(SHARD_ROWS, rows - start)
            columns = orders(generator, count) if name == "orders.csv" else draw(name[:-4], generator, count)
            pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=start == 0))


def write_parquet(name, rows, seed, folder):
    layouts = {"one_group": (rows, rows), "small_files": (rows // 5000, GROUP_ROWS), "sorted": (rows, GROUP_ROWS)}
    shard_rows, group_rows = layouts.get(name, (SHARD_ROWS, GROUP_ROWS))
    for start in range(0, rows, shard_rows):
        table = pa.table(draw(name, np.random.default_rng([seed, start]), min(shard_rows, rows - start)))
        pq.write_table(table.sort_by("y") if name == "sorted" else table, folder / f"{start:012}.parquet", group_rows)


if __name__ == "__main__":
    name, rows, seed, out = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
    with new_folder(out) as folder:
        (write_text if name.endswith(".csv") else write_parquet)(name, rows, seed, folder)
