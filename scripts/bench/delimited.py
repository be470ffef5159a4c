"""The benchmarks of delimited text."""

import shutil

from bench.harness import WORKERS, ratio, summary
from bench.large_jobs import BUDGET, BUDGET_MIB

MAX_SLOWDOWN = 1.5
COPY = """
import sys, duckdb
duckdb.sql(f"set threads = {sys.argv[1]}")
duckdb.sql(f"copy (from read_csv('{sys.argv[2]}')) to '{sys.argv[3]}' (format parquet)")
"""


def against_duckdb(bench, name):
    text, shards = bench.data(name) / name, bench.folder / "shards"

    def shard(*flags):
        run = bench.timed("-m", "rainforest", "shard", text, "--out", shards, "--n-jobs", WORKERS, "--quiet", *flags)
        shutil.rmtree(shards)
        return run

    ours, theirs = bench.pairs(shard, lambda: bench.timed("-c", COPY, WORKERS, text, bench.folder / "copy.parquet"))
    print(f"{name}, {text.stat().st_size / 1e9:.2f} GB, to Parquet")
    print(f"  rainforest {summary(ours)}\n  DuckDB     {summary(theirs)}")
    slowdown, words = ratio(ours, theirs)
    bench.judge(f"{words} the time of DuckDB; target at most {MAX_SLOWDOWN}x", slowdown <= MAX_SLOWDOWN)
    tight = shard(*BUDGET), bench.ours(name, *BUDGET)
    words = "in {} MiB, shard takes {} and train {}".format(BUDGET_MIB, *(summary([run]) for run in tight))
    bench.judge(words, max(run.peak_mib for run in tight) <= BUDGET_MIB)
