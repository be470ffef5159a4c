"""The matrix: each learner on each shape of data and through each interface, beside the fastest peer."""

import os
import statistics
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.harness import LEARNERS, Job, ratio
from environment import run

MILLION = 1_000_000
MIN_SPEEDUP, MIN_PREDICTION_SPEEDUP, MOST_COMPILING_SECONDS, MOST_HELP_SECONDS = 2, 1.5, 20, 0.3
BOOSTED_TREES = 200  # in all, with many classes

# The workload, its rows, and what differs from the usual job.
SHAPES = {
    "1k-rows": ("dense", 1000, {}),
    "10k-rows": ("dense", 10_000, {}),
    "100k-rows": ("dense", 100_000, {}),
    "1m-rows": ("dense", MILLION, {}),
    "20m-rows": ("5_columns", 20 * MILLION, {"forest": {"trees": 2}, "boost": {"trees": 30}}),
    "5-columns": ("5_columns", MILLION, {}),
    "200-columns": ("200_columns", MILLION, {"forest": {"trees": 4}, "boost": {"trees": 30}}),
    "2000-columns": ("2000_columns", 50_000, {"boost": {"trees": 30}}),
    **{
        name.replace("_", "-"): (name, MILLION, {})
        for name in ("float64", "heavy_tails", "heavy_ties", "mostly_missing", "mostly_zero", "strings", "sorted_rows")
    },
    "one-hot": ("one_hot", MILLION, {"forest": {"trees": 4}}),
    "10-classes": ("multi", MILLION, {"classes": 10}),
    "100-classes": ("100_classes", MILLION, {"classes": 100, "forest": {"trees": 2}}),
    "regression": ("dense_reg", MILLION, {"classes": 0, "forest": {"trees": 2}}),
    "weights": ("weights", MILLION, {"weight": "w"}),
    "deep": ("dense", MILLION, {"tree": {"depth": None}, "forest": None, "boost": {"depth": 12, "trees": 30}}),
}
REAL_SETS = {
    "adult": ("income", 2),
    "california_housing": ("median_house_value", 0),
    "kdd99_10pct": ("label", 23),
    "letter": ("letter", 26),
}


def peers_for(job, rows):
    """scikit-learn is exact, and can keep up only on few values. LightGBM has no single tree of many classes, and
    XGBoost's takes no categories and far more memory."""
    peers = (
        ["onedal"]
        if job.learner == "forest" or (job.learner == "tree" and job.classes > 2)
        else ["lightgbm", "xgboost"]
    )
    return peers + ["sklearn"] * (rows <= 100_000 and not job.data.name.startswith("2000_columns"))


def cell(bench, title, ours, peers, target, figure=lambda run: run.seconds):
    """Each peer runs once, and the fastest is then paired with ours."""
    first = {who: theirs() for who, theirs in peers.items()}
    who = min(first, key=lambda own: figure(first[own]))
    own, its = [ours()], [first[who]]
    for _ in range(bench.rounds - 1):
        its.append(peers[who]())
        own.append(ours())
    speedup, text = ratio(its, own, figure)
    seconds = statistics.median(map(figure, own))
    bench.judge(f"{title:44} {seconds:8.3g} s  {text} {who}; target {target}x", speedup >= target)
    return first, own


def training(bench, name, job, rows):
    bench.do(
        replace(job, data=bench.data("dense", rows=1000), target="y", weight=None, classes=2, trees=1)
    )  # to compile
    peers = {who: partial(bench.contend, who, "train", job) for who in peers_for(job, rows)}
    first, own = cell(
        bench, f"{name}, {job.learner}", partial(bench.do, job), peers, MIN_SPEEDUP if rows >= MILLION else 1
    )
    if rows == 10_000:
        speedup, text = ratio([first["sklearn"]], own[:1])
        bench.judge(f"{'':55} {text} sklearn; target 1x", speedup >= 1)


def on_shape(bench, name):
    workload, rows, changes = SHAPES[name]
    for learner in (own for own in bench.learners if changes.get(own, {}) is not None):
        shape = {key: own for key, own in changes.items() if key not in LEARNERS} | changes.get(learner, {})
        training(bench, name, _within_reason(Job.of(learner, bench.data(workload, rows=rows), **shape)), rows)


def on_real_sets(bench, folder):
    run(
        bench.python,
        "scripts/bench/late_flights.py",
        Path(folder, "flights.parquet"),
        flights := bench.folder / "flights.parquet",
    )
    sets = {name: (Path(folder, f"{name}.parquet"), *own) for name, own in REAL_SETS.items()} | {
        "flights": (flights, "y", 2)
    }
    for name, (data, target, classes) in sets.items():
        for learner in bench.learners:
            job = Job.of(learner, data, target=target, classes=classes, **{"trees": 100} if learner == "forest" else {})
            training(bench, name, _within_reason(job), 1)


def through_interfaces(bench):
    """Fitting rows that are in memory."""
    for workload, rows, learners in (
        ("dense", 10_000, LEARNERS),
        ("dense", MILLION, LEARNERS),
        ("agrawal", 10 * MILLION, ["tree"]),
    ):
        for job in (
            Job.of(learner, bench.data(workload, rows=rows)) for learner in learners if learner in bench.learners
        ):
            peers = {who: partial(bench.contend, who, "fit", job) for who in peers_for(job, rows)}
            for who in ("python", "estimator"):
                title, ours = f"fit {workload} {rows:,}, {job.learner}, {who}", partial(bench.contend, who, "fit", job)
                cell(bench, title, ours, peers, MIN_SPEEDUP if rows >= MILLION else 1)


def predicting(bench):
    new = bench.data("dense", held_out=True)
    for learner, who in (("tree", "xgboost"), ("forest", "onedal"), ("boost", "xgboost")):
        job = Job.of(learner, bench.data("dense", rows=MILLION))
        bench.do(job), bench.contend("estimator", "train", job), bench.contend(who, "train", job)
        job = replace(job, data=new)
        for action, flags in (("predict", ("--out", bench.folder / "out.parquet")), ("evaluate", ())):
            ours = partial(bench.timed, "-m", "rainforest", action, bench.model_of("python"), new, "--quiet", *flags)
            cell(bench, f"{action}, {learner}, command line", ours, {who: partial(bench.contend, who, action, job)}, 1)
        for interface in ("python", "estimator"):
            ours, peers = (
                partial(bench.contend, interface, "score", job),
                {who: partial(bench.contend, who, "score", job)},
            )
            first, own = cell(bench, f"predict, {learner}, {interface}", ours, peers, MIN_PREDICTION_SPEEDUP)
            speedup, text = ratio([first[who]], own[:1], lambda run: run.stats["latency"])
            bench.judge(
                f"{'  one row':44} {own[0].stats['latency'] * 1e6:7.0f} us  {text} {who}; target 1x", speedup >= 1
            )


def starting(bench):
    seconds = min(bench.timed("-m", "rainforest", "--help").seconds for _ in range(3))
    bench.judge(f"--help takes {seconds:.2f} s", seconds <= MOST_HELP_SECONDS)
    for learner in bench.learners:
        with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
            seconds = bench.do(Job.of(learner, bench.data("dense", rows=1000), pruned=True, trees=1)).seconds
        bench.judge(
            f"the first {learner} takes {seconds:.1f} s; target {MOST_COMPILING_SECONDS} s",
            seconds <= MOST_COMPILING_SECONDS,
        )
    del os.environ["NUMBA_CACHE_DIR"]


def _within_reason(job):
    return (
        replace(job, trees=max(BOOSTED_TREES // job.classes, 2)) if job.learner == "boost" and job.classes > 2 else job
    )
