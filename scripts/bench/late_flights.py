"""The public flights, to time learners on: `late_flights.py FLIGHTS OUT`. `y` is whether one is over 15 minutes late,
and the columns are those known beforehand, with 4,000 aircraft among the categories."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

NUMBERS = ["month", "day", "sched_dep_time", "sched_arr_time", "distance"]
CATEGORIES = ["carrier", "origin", "dest", "tailnum"]

flights = pq.read_table(sys.argv[1])
flights = flights.filter(flights["arr_delay"].is_valid())
columns = {name: flights[name] for name in NUMBERS} | {name: flights[name].cast(pa.string()) for name in CATEGORIES}
table = pa.table(columns | {"y": (np.asarray(flights["arr_delay"]) > 15).astype("i1")})
pq.write_table(table, sys.argv[2])
