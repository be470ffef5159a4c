"""Write a benchmark's data: `workloads.py NAME ROWS SEED FOLDER`. Features are 32 bits wide, and the target is `y`."""

import re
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


def draw(name, generator, rows):
    targets = {"dense": "two classes", "multi": "ten classes", "dense_reg": "numbers", "noise": "noise"}
    name = re.sub(r"_\d+m$", "", name)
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
