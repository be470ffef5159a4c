"""Split the public flights for boosting: `late_flights.py FLIGHTS FOLDER`. `y` is whether one is over 15 minutes late,
and the columns are those known beforehand, with 4,000 aircraft among the categories."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

NUMBERS = ["month", "day", "sched_dep_time", "sched_arr_time", "distance"]
CATEGORIES = ["carrier", "origin", "dest", "tailnum"]

flights = pq.read_table(sys.argv[1])
flights = flights.filter(flights["arr_delay"].is_valid())
columns = {name: flights[name] for name in NUMBERS} | {name: flights[name].cast(pa.string()) for name in CATEGORIES}
table = pa.table(columns | {"y": (np.asarray(flights["arr_delay"]) > 15).astype("i1")})
held_out = np.random.default_rng(0).random(len(table)) < 0.2
pq.write_table(table.filter(~held_out), Path(sys.argv[2], "train.parquet"))
pq.write_table(table.filter(held_out), Path(sys.argv[2], "test.parquet"))
