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


def draw(name, generator, rows):
    if name == "agrawal":
        return applicants(generator, rows)
    return measurements(generator, rows, {"dense": "two classes", "multi": "ten classes", "dense_reg": "numbers"}[name])


if __name__ == "__main__":
    name, rows, seed, out = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
    with new_folder(out) as folder:
        for start in range(0, rows, SHARD_ROWS):
            columns = draw(name, np.random.default_rng([seed, start]), min(SHARD_ROWS, rows - start))
            pq.write_table(pa.table(columns), folder / f"{start:012}.parquet", GROUP_ROWS)
