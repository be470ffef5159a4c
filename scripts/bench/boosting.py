"""The benchmarks of boosting."""

import json
from pathlib import Path
from typing import NamedTuple

from bench.harness import WORKERS, ratio, summary
from environment import run

MIN_SPEEDUP = {"lightgbm": 2, "xgboost": 2, "xgboost-disk": 2, "xgboost-exact": 5}
MOST_ACCURACY_LOST, MOST_RMSE_GAINED, MOST_NDCG_LOST = 0.003, 0.01, 0.01
BUDGET_MIB = 512


class Task(NamedTuple):
    classes: int = 2  # 0 for regression
    rounds: int = 100
    depth: int | None = 6
    leaves: int | None = None

    @property
    def flags(self):
        shape = ("--max-depth", self.depth) if self.depth else ("--max-leaf-nodes", self.leaves)
        task = "classification" if self.classes else "regression"
        return "--target", "y", "--learner", "boost", "--task", task, "--n-estimators", self.rounds, *shape


def against_peers(bench, name, task, peers=("lightgbm", "xgboost"), *flags):
    data, new = (name / "train.parquet", name / "test.parquet") if isinstance(name, Path) else _both(bench, name)
    print(f"{getattr(name, 'name', name)}: {task} {' '.join(flags)}")
    for peer in peers:
        command = peer, data, "y", bench.folder / "peer.ubj", json.dumps(task._asdict() | {"workers": WORKERS})
        ours, theirs = bench.pairs(
            lambda: bench.train(data, *task.flags, *flags),
            lambda command=command: bench.timed("scripts/bench/peer_boost.py", "train", *command),
        )
        print(f"  {'rainforest':14} {summary(ours)}\n  {peer:14} {summary(theirs)}")
        speedup, text = ratio(theirs, ours)
        bench.judge(f"{text} as fast; target {MIN_SPEEDUP[peer]}x", speedup >= MIN_SPEEDUP[peer])
        key = "accuracy" if task.classes else "rmse"
        own = bench.output("-m", "rainforest", "evaluate", bench.folder / "model.rf", new, "--json", "--quiet")[key]
        its = bench.output("scripts/bench/peer_boost.py", "score", peer, new, *command[2:])
        is_as_good = own >= its - MOST_ACCURACY_LOST if task.classes else own <= its * (1 + MOST_RMSE_GAINED)
        bench.judge(f"{key} {own:.4f}, against {its:.4f}", is_as_good)
    return ours


def from_disk(bench, name, task):
    tight = against_peers(bench, name, task, ["xgboost-disk"], "--memory", f"{BUDGET_MIB}MiB")
    ample = bench.train(bench.data(name), *task.flags)
    print(f"  {'ample memory':14} {summary([ample])}")
    bench.judge(
        "within the budget, to the same bytes", all(r.peak_mib <= BUDGET_MIB and r.model == ample.model for r in tight)
    )


def on_flights(bench, folder):
    (split := bench.folder / "flights").mkdir(exist_ok=True)
    run(bench.python, "scripts/bench/late_flights.py", Path(folder, "flights.parquet"), split)
    against_peers(bench, split, Task())


def on_real_sets(bench, folder):
    scores = bench.output("scripts/bench/boost_quality.py", folder)
    print("The default boosting, and LightGBM's")
    for name, (key, own, its) in scores.items():
        print(f"  {name:22} {key} {own:.5g} / {its:.5g}")
    gaps = [its - own for key, own, its in scores.values() if key == "accuracy"]
    gap = sum(gaps) / len(gaps)
    bench.judge(
        f"accuracy is worse by {gap:.4f} on average; target at most {MOST_ACCURACY_LOST}", gap <= MOST_ACCURACY_LOST
    )
    gap = max(its - own for key, own, its in scores.values() if key == "ndcg")
    bench.judge(f"NDCG@10 is worse by {gap:.4f} at most; target at most {MOST_NDCG_LOST}", gap <= MOST_NDCG_LOST)


def _both(bench, name):
    return bench.data(name), bench.data(name, held_out=True)
