"""The public sets, their targets, and how they are split."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

CLASSES = {
    "adult": "income",
    "bank_marketing": "y",
    "higgs_sample": "label",
    "iris": "species",
    "kdd99_10pct": "label",
    "letter": "letter",
    "mushroom": "class",
    "shuttle": "class",
    "skin": "class",
    "titanic": "survived",
    "vote": "class",
}
NUMBERS = {"abalone": "rings", "california_housing": "median_house_value", "flights": "arr_delay"}
LEFT_OUT = {"titanic": ["name"], "flights": ["arr_time", "air_time", "time_hour"]}
MOST_ROWS, TEST_SHARE = 60_000, 0.3


def splits(folder, name, target):
    """Small sets are split several times, since one split of them is mostly luck."""
    table = pq.read_table(Path(folder, f"{name}.parquet")).drop_columns(LEFT_OUT.get(name, []))
    table = table.filter(table[target].is_valid())
    for seed in range(5 if len(table) < 5000 else 1):
        rows = np.random.default_rng(seed).permutation(len(table))[:MOST_ROWS]
        yield table.take(rows[int(TEST_SHARE * len(rows)) :]), table.take(rows[: int(TEST_SHARE * len(rows))])
