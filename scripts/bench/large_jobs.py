"""The benchmarks of data that does not fit in memory, and of Dask."""

import json
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager

from bench.harness import WORKERS, Job, ratio, summary

BUDGET_MIB = 512
BUDGET = "--memory", f"{BUDGET_MIB}MiB"
MIN_SPEEDUP = 2
MAX_TIME_FOR_TEN_TIMES_THE_ROWS = 12
MAX_DASK_SLOWDOWN = 1.5

NO_DEPTH_LIMIT = "--max-depth", 10**6, "--min-samples-leaf", 1
SHAPES = [
    *((name,) for name in ("wide", "classes", "categories", "one_group", "small_files", "sorted")),
    ("dense", *NO_DEPTH_LIMIT),
]


def from_disk(bench, name, tenth):
    """Each round runs a tenth of the rows, all of them, and the peer."""
    bench.ours(tenth)
    job, new = Job(bench.data(name)), bench.data(name, held_out=True)
    rounds = [
        (bench.ours(tenth, *BUDGET), bench.ours(name, *BUDGET), bench.contend("xgboost-disk", "train", job))
        for _ in range(bench.rounds)
    ]
    small, ours, theirs = zip(*rounds, strict=True)
    ample = bench.ours(name)
    print(f"{name} in {BUDGET_MIB} MiB")
    for label, runs in {"a tenth": small, "rainforest": ours, "ample memory": [ample], "xgboost-disk": theirs}.items():
        print(f"  {label:14} {summary(runs)}")
    peer_accuracy = bench.its_score("xgboost-disk", job, new)
    print(f"  held-out accuracy {bench.our_score(new):.4f}, and the peer's {peer_accuracy:.4f}")
    speedup, text = ratio(theirs, ours)
    bench.judge(f"{text} as fast; target {MIN_SPEEDUP}x", speedup >= MIN_SPEEDUP)
    growth, text = ratio(ours, small)
    most = MAX_TIME_FOR_TEN_TIMES_THE_ROWS
    bench.judge(f"{text} the time of a tenth of the rows; target at most {most}x", growth <= most)
    bench.judge("within the budget", max(run.peak_mib for run in (*small, *ours)) <= BUDGET_MIB)
    bench.judge("the same bytes as with ample memory", all(run.model == ample.model for run in ours))


def within_budget(bench, name, *flags):
    ample, ours = (bench.ours(name, *flags, *budget, workers=-1) for budget in ((), BUDGET))
    model, data, shards = bench.folder / "model.rf", bench.data(name), bench.folder / "shards"
    commands = [
        ("predict", model, data, "--proba", "--out", bench.folder / "scores.parquet"),
        ("evaluate", model, data),
        ("shard", data, "--out", shards),
    ]
    peaks = [bench.timed("-m", "rainforest", *command, *BUDGET, "--quiet").peak_mib for command in commands]
    shutil.rmtree(shards)
    print(f"{name}{' with no depth limit' * bool(flags)}: {summary([ours])}; with ample memory {summary([ample])}")
    text = "predict {:.0f}, evaluate {:.0f} and shard {:.0f} MiB".format(*peaks)
    bench.judge(f"{text}; all within {BUDGET_MIB}", max(ours.peak_mib, *peaks) <= BUDGET_MIB)
    bench.judge("the same bytes as with ample memory", ours.model == ample.model)


def dask_and_processes(bench, name):
    with cluster(bench) as address:
        on_dask, on_processes = bench.pairs(
            lambda: bench.ours(name, "--scheduler", address), lambda: bench.ours(name, "--backend", "processes")
        )
    on_threads = bench.ours(name)
    seconds = (summary(runs).partition(" s")[0].strip() for runs in (on_dask, on_processes, [on_threads]))
    print("{}: {} s on Dask, {} s on processes, {} s on threads".format(name, *seconds))
    slowdown, text = ratio(on_dask, on_processes)
    bench.judge(f"{text} the time of processes; target at most {MAX_DASK_SLOWDOWN}x", slowdown <= MAX_DASK_SLOWDOWN)
    bench.judge("the same bytes as threads", all(run.model == on_threads.model for run in (*on_dask, *on_processes)))


def by_level(bench, name):
    with cluster(bench) as address:
        stats = bench.ours(name, "--scheduler", address).stats
    print(f"{name} on Dask: " + ", ".join(f"{phase} {seconds:.1f} s" for phase, seconds in stats["seconds"].items()))
    for level in stats["by_level"]:
        print(
            f"  depth {level['depth']:2}: {level['nodes']:3} nodes, {level['rows'] / 1e6:6.1f}M rows, "
            f"{level['passes']} passes, {level['avc_bytes'] / 1e6:5.1f} MB sent"
        )
    print(f"  then {stats['subtrees']} subtrees")


@contextmanager
def cluster(bench):
    """The address of a scheduler on loopback, with a process of one thread for each worker."""
    found_in = bench.folder / "scheduler.json"
    found_in.unlink(missing_ok=True)
    common = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", found_in
    commands = [("scheduler", "--port", 0), *[("worker", "--nthreads", 1, "--local-directory", bench.folder)] * WORKERS]
    with ExitStack() as stack:
        for command in commands:
            arguments = [bench.python, "-m", "dask", *map(str, (*command, *common))]
            stack.callback(stack.enter_context(subprocess.Popen(arguments, stderr=subprocess.DEVNULL)).terminate)
        time.sleep(5)
        yield json.loads(found_in.read_text())["address"]
