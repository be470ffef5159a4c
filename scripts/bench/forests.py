"""The benchmarks of forests. The peers need scikit-learn, so they have an environment of their own."""

import itertools
import statistics
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.harness import WORKERS, ratio, summary
from environment import python_with

MIN_SPEEDUP = {"onedal": 2, "sklearn": 8}
MOST_ACCURACY_LOST = 0.002  # about three standard errors on the held-out rows
MOST_FILE_SHARE, MIN_PREDICTION_SPEEDUP = 1 / 3, 2
TREES, REAL_TREES = 8, 100
REAL_SETS = {"kdd99_10pct": "label", "letter": "letter", "california_housing": "median_house_value"}
BUDGET_MIB, LARGE_TREES = 512, 3

PREDICT = f"""
import json, sys, time, numpy, pyarrow.parquet, rainforest
model, table = rainforest.load(sys.argv[1]), pyarrow.parquet.read_table(sys.argv[2])
model.predict(table.slice(0, 1000), progress=False)
started = time.perf_counter()
predicted = model.predict(table, n_jobs={WORKERS}, progress=False)
seconds = time.perf_counter() - started
print(json.dumps(dict(seconds=seconds, accuracy=numpy.mean(predicted == numpy.asarray(table["y"])))))
"""


def ours(bench, data, target, trees, *flags):
    return bench.train(data, "--target", target, "--learner", "forest", "--n-estimators", trees, *flags)


def peer_command(bench, action, peer, data, target, trees, seed=0):
    model = bench.folder / "peer.pickle"
    return "scripts/bench/peer_forest.py", action, peer, data, target, model, trees, WORKERS, seed


def speedup_over(peer, data, trees, own, theirs):
    print(f"{Path(data).stem}: {trees} trees\n  rainforest {summary(own)}\n  {peer:10} {summary(theirs)}")
    return ratio(theirs, own)


def against_peer(bench, name, peer):
    """Each pair has a seed of its own, since the accuracy of a few trees varies with it."""
    data, new, python = bench.data(name), bench.data(name, held_out=True), python_with("benchmark-forests")
    our_seeds, its_seeds = itertools.count(), itertools.count()

    def our_run():
        run = ours(bench, data, "y", TREES, "--random-state", next(our_seeds))
        return replace(run, stats=bench.output("-c", PREDICT, bench.folder / "model.rf", new))

    def its_run():
        run = bench.timed(*peer_command(bench, "train", peer, data, "y", TREES, next(its_seeds)), python=python)
        return replace(run, stats=bench.output(*peer_command(bench, "predict", peer, new, "y", TREES), python=python))

    own, theirs = bench.pairs(our_run, its_run)
    speedup, text = speedup_over(peer, data, TREES, own, theirs)
    bench.judge(f"{text} as fast; target {MIN_SPEEDUP[peer]}x", speedup >= MIN_SPEEDUP[peer])
    accuracy, its_accuracy = (statistics.fmean(run.stats["accuracy"] for run in runs) for runs in (own, theirs))
    bench.judge(f"accuracy {accuracy:.4f}, against {its_accuracy:.4f}", accuracy >= its_accuracy - MOST_ACCURACY_LOST)
    speedup, text = ratio(theirs, own, lambda run: run.stats["seconds"])
    text = f"predicts in {statistics.median(run.stats['seconds'] for run in own):.2f} s, {text} as fast"
    if peer != "sklearn":
        print(f"  {text}")
        return
    bench.judge(f"{text}; target {MIN_PREDICTION_SPEEDUP}x", speedup >= MIN_PREDICTION_SPEEDUP)
    size, its_size = ((bench.folder / file).stat().st_size for file in ("model.rf", "peer.pickle"))
    text = f"a file of {size / 1e6:.0f} MB, {size / its_size:.2f} of the pickle; target at most {MOST_FILE_SHARE:.2f}"
    bench.judge(text, size / its_size <= MOST_FILE_SHARE)


def within_budget(bench, name):
    data = bench.data(name), "y", LARGE_TREES
    ample, tight = ours(bench, *data), ours(bench, *data, "--memory", f"{BUDGET_MIB}MiB")
    print(f"{name}: {LARGE_TREES} trees\n  ample memory {summary([ample])}\n  {BUDGET_MIB} MiB      {summary([tight])}")
    bench.judge("within the budget, to the same bytes", tight.peak_mib <= BUDGET_MIB and tight.model == ample.model)
    flags = bench.data(name, held_out=True), "--memory", f"{BUDGET_MIB}MiB", "--quiet"
    scoring = bench.timed("-m", "rainforest", "evaluate", bench.folder / "model.rf", *flags)
    size = (bench.folder / "model.rf").stat().st_size
    bench.judge(f"evaluating its file of {size / 1e6:.0f} MB: {summary([scoring])}", scoring.peak_mib <= BUDGET_MIB)


def on_real_sets(bench, folder):
    for name, target in REAL_SETS.items():
        for peer in MIN_SPEEDUP:
            job = Path(folder, f"{name}.parquet"), target, REAL_TREES
            command, python = peer_command(bench, "train", peer, *job), python_with("benchmark-forests")
            runs = bench.pairs(partial(ours, bench, *job), partial(bench.timed, *command, python=python))
            speedup, text = speedup_over(peer, job[0], REAL_TREES, *runs)
            bench.judge(f"{text} as fast; target over 1x", speedup > 1)
