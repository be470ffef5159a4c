"""The benchmarks of the default tree, and of tuning."""

import json
import statistics

from bench.harness import WORKERS, ratio, summary
from environment import python_with

MAX_SLOWDOWN = 1.5
MOST_ACCURACY_LOST = 0.001  # about four standard errors on the held-out rows
MOST_NOISE_NODES = 9
MIN_TUNING_SPEEDUP = 3
DEPTHS, LEAF_ROWS, FOLDS = (4, 8, 12), (20, 200), 5
MOST_GAPS = {"tree": {"accuracy": 0.015, "auc": 0.01, "rmse": 0.03}, "forest": {"accuracy": 0.005}}


def default_tree(bench, name):
    return bench.train(bench.data(name), "--target", "y")


def nodes(bench):
    program = "import sys, rainforest; print(len(rainforest.load(sys.argv[1]).nodes()))"
    return bench.output("-c", program, bench.folder / "model.rf")


def against_depth_limit(bench, name):
    limited, default = bench.pairs(lambda: bench.ours(name), lambda: default_tree(bench, name))
    accuracy, size = bench.our_score(bench.data(name, held_out=True)), nodes(bench)
    bench.ours(name)
    its_accuracy = bench.our_score(bench.data(name, held_out=True))
    print(f"{name}: the default tree and the unpruned one of depth 12")
    print(f"  default  {summary(default)}  {size:6,} nodes, held-out accuracy {accuracy:.4f}")
    print(f"  depth 12 {summary(limited)}  {nodes(bench):6,} nodes, held-out accuracy {its_accuracy:.4f}")
    slowdown, text = ratio(default, limited)
    bench.judge(f"{text} the time; target at most {MAX_SLOWDOWN}x", slowdown <= MAX_SLOWDOWN)
    bench.judge("as accurate", accuracy >= its_accuracy - MOST_ACCURACY_LOST)


def on_noise(bench, name):
    print(f"{name}: {summary([default_tree(bench, name)])}")
    bench.judge(f"{(size := nodes(bench))} nodes; target at most {MOST_NOISE_NODES}", size <= MOST_NOISE_NODES)


def tuning(bench, name):
    grid = {"max_depth": DEPTHS, "min_samples_leaf": LEAF_ROWS}
    flags = [own for option, values in grid.items() for own in ("--grid", f"{option}={','.join(map(str, values))}")]
    command = "-m", "rainforest", "tune", bench.data(name), "--target", "y", "--n-jobs", WORKERS, "--quiet", *flags
    for binning in ("each", "once"):
        peer = (
            "scripts/bench/peer_search.py",
            bench.data(name),
            json.dumps([DEPTHS, LEAF_ROWS, FOLDS, WORKERS]),
            binning,
        )
        ours, theirs = bench.pairs(lambda: bench.timed(*command), lambda peer=peer: bench.timed(*peer))
        print(f"{name}: {FOLDS} folds of {len(DEPTHS) * len(LEAF_ROWS)} settings, with LightGBM binning {binning}")
        print(f"  rainforest {summary(ours)}\n  lightgbm   {summary(theirs)}")
        speedup, text = ratio(theirs, ours)
        bench.judge(f"{text} as fast; target {MIN_TUNING_SPEEDUP}x", speedup >= MIN_TUNING_SPEEDUP)


def on_real_sets(bench, folder, learner):
    """This needs scikit-learn, which the peers' environment must not have."""
    ours, theirs = bench.output("scripts/bench/quality.py", folder, learner, python=python_with("dev"))
    gaps = {key: [] for key in MOST_GAPS[learner]}
    print(f"The default {learner}, and scikit-learn's")
    for name, scores in ours.items():
        print(f"  {name:19}" + "  ".join(f"{key} {own:.5g} / {theirs[name][key]:.5g}" for key, own in scores.items()))
        for key in gaps.keys() & scores.keys():
            gaps[key].append(scores[key] / theirs[name][key] - 1 if key == "rmse" else theirs[name][key] - scores[key])
    for key, most in MOST_GAPS[learner].items():
        gap = statistics.fmean(gaps[key])
        bench.judge(f"{key} is worse by {gap:.4f} on average; target at most {most}", gap <= most)
