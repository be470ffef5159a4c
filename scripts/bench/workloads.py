"""Write a benchmark's data: `workloads.py NAME ROWS SEED FOLDER`. Features are 32 bits wide, and the target is `y`."""

import sys

import numpy as np
import pyarrow as pa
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
    targets = {"dense": "two classes", "multi": "ten classes", "dense_reg": "numbers"}
    if name in targets:
        return measurements(generator, rows, targets[name])
    return shaped(name, generator, rows) if name in ("wide", "classes", "categories") else applicants(generator, rows)


if __name__ == "__main__":
    name, rows, seed, out = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
    layouts = {"one_group": (rows, rows), "small_files": (rows // 5000, GROUP_ROWS), "sorted": (rows, GROUP_ROWS)}
    shard_rows, group_rows = layouts.get(name, (SHARD_ROWS, GROUP_ROWS))
    with new_folder(out) as folder:
        for start in range(0, rows, shard_rows):
            table = pa.table(draw(name, np.random.default_rng([seed, start]), min(shard_rows, rows - start)))
            pq.write_table(
                table.sort_by("y") if name == "sorted" else table, folder / f"{start:012}.parquet", group_rows
            )
