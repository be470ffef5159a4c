"""Running and timing whole processes, and comparing them in pairs."""

import hashlib
import json
import os
import re
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from environment import ROOT, python_with, run

ROWS = {
    "agrawal": 10_000_000,
    "agrawal_100m": 100_000_000,
    **dict.fromkeys(("dense", "dense_reg", "multi", "noise"), 5_000_000),
    **dict.fromkeys(("dense_1m", "dense_reg_1m", "multi_1m"), 1_000_000),
    "dense_15m": 15_000_000,
    "dense_20m": 20_000_000,
    "agrawal.csv": 21_000_000,  # these three are about 1 GB
    "dense.csv": 3_400_000,
    "orders.csv": 12_000_000,
    "wide": 200_000,
    "classes": 2_000_000,
    "categories": 5_000_000,
    "one_group": 20_000_000,
    **dict.fromkeys(("small_files", "sorted"), 10_000_000),
}
HELD_OUT_ROWS = 500_000
DEPTH, LEAF_ROWS, WORKERS = 12, 20, 2
LEARNERS = ("tree", "forest", "boost")


@dataclass(frozen=True)
class Job:
    """What to learn, in terms that every learner has."""

    data: Path
    learner: str = "tree"
    classes: int = 2  # 0 for regression
    trees: int = 1  # or rounds
    depth: int | None = DEPTH
    leaves: int | None = None
    leaf_rows: int | None = LEAF_ROWS
    target: str = "y"
    weight: str | None = None
    seed: int = 0
    pruned: bool = False

    @classmethod
    def of(cls, learner, data, **changes):
        usual = {"forest": (8, None, None, None), "boost": (100, 6, None, None)}.get(learner, ())
        return replace(cls(data, learner, 2, *usual), **changes)

    @property
    def options(self):
        """Ours."""
        options = {"learner": self.learner, "task": "classification" if self.classes else "regression"}
        options |= {"max_depth": self.depth, "max_leaf_nodes": self.leaves, "min_samples_leaf": self.leaf_rows}
        options |= {"weight": self.weight, "random_state": self.seed, "n_jobs": WORKERS}
        options |= (
            {"n_estimators": self.trees} if self.learner != "tree" else {"prune": None if self.pruned else "none"}
        )
        return {name: value for name, value in options.items() if value is not None}


@dataclass
class Run:
    seconds: float
    peak_mib: float
    stats: dict = field(default_factory=dict)
    model: bytes = b""  # a digest


class Bench:
    def __init__(self, scale, rounds, folder, learners=LEARNERS):
        self.python, self.scale, self.rounds, self.folder = python_with("benchmark"), scale, rounds, Path(folder)
        self.learners, self.missed = learners, 0
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode, as the peers do

    def data(self, name, held_out=False, rows=None):
        rows = int((rows or (HELD_OUT_ROWS if held_out else ROWS[name])) * self.scale)
        name = re.sub(r"_\d+m$", "", name)
        folder = ROOT / "data" / "generated" / f"{name}-{rows}{'-held-out' * held_out}"
        if not folder.exists():
            run(self.python, "scripts/bench/workloads.py", name, rows, int(held_out), folder)
        return folder

    def timed(self, *arguments, python=None):
        started = time.perf_counter()
        process = subprocess.Popen([python or self.python, *map(str, arguments)], cwd=ROOT, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"Failed: {process.args}")
        return Run(time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))

    def output(self, *arguments, python=None):
        return json.loads(subprocess.check_output([python or self.python, *map(str, arguments)], cwd=ROOT))

    def ours(self, name, *flags, **staff):
        return self.do(Job(self.data(name), classes=0 if name == "dense_reg" else 2), *flags, **staff)

    def do(self, job, *flags, **staff):
        """On our command line."""
        options = (
            own
            for name, value in job.options.items()
            if name != "n_jobs"
            for own in (f"--{name.replace('_', '-')}", value)
        )
        return self.train(job.data, "--target", job.target, *options, *flags, **staff)

    def train(self, *arguments, number=0, workers=WORKERS):
        stats = self.folder / f"stats-{number}.json"
        flags = "--n-jobs", workers, "--quiet", "--out", self.folder / "model.rf", "--stats", stats
        result = self.timed("-m", "rainforest", "train", *flags, *arguments)
        result.stats = json.loads(stats.read_text())
        with (self.folder / "model.rf").open("rb") as model:
            result.model = hashlib.file_digest(model, "sha256").digest()
        return result

    def our_score(self, data):
        """Of the last model: its accuracy, or its RMSE."""
        scores = self.output("-m", "rainforest", "evaluate", self.model_of("python"), data, "--json", "--quiet")
        return scores.get("accuracy", scores.get("rmse"))

    def model_of(self, who):
        return self.folder / ("model.rf" if who == "python" else f"{who}.ubj")

    def contend(self, who, action, job):
        """A whole process. scikit-learn has an environment of its own, since the boosters import it if they can."""
        python = python_with("benchmark-sklearn" if who in ("sklearn", "onedal", "estimator") else "benchmark")
        facts = vars(job) | {"who": who, "model": self.model_of(who), "workers": WORKERS, "options": job.options}
        command = "scripts/bench/contender.py", action, json.dumps(facts, default=str)
        if action in ("fit", "score"):
            stats = self.output(*command, python=python)
            return Run(stats["seconds"], 0, stats)
        return self.timed(*command, python=python)

    def its_score(self, who, job, data):
        return self.contend(who, "score", replace(job, data=data)).stats["score"]

    def pairs(self, first, second):
        """Runs of two jobs in turn, after one of the first to compile its kernels and to cache the files."""
        first()
        return zip(*((first(), second()) for _ in range(self.rounds)), strict=True)

    def judge(self, text, met):
        self.missed += not met
        print(f"  {'ok    ' if met else 'MISSED'} {text}", flush=True)


def ratio(numerators, denominators, figure=lambda run: run.seconds):
    """The median of paired ratios, and that with their range as text."""
    ratios = [figure(above) / figure(below) for above, below in zip(numerators, denominators, strict=True)]
    return statistics.median(ratios), f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def summary(runs):
    return f"{statistics.median(run.seconds for run in runs):6.2f} s {max(run.peak_mib for run in runs):6,.0f} MiB"
