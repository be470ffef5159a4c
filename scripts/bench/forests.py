"""The benchmarks of forests."""

import itertools
import statistics
from dataclasses import replace

from bench.harness import Job, ratio, summary

MIN_SPEEDUP = {"onedal": 2, "sklearn": 8}
MOST_ACCURACY_LOST = 0.002  # about three standard errors on the held-out rows
MOST_FILE_SHARE, MIN_PREDICTION_SPEEDUP = 1 / 3, 2
BUDGET_MIB, LARGE_TREES = 512, 3


def against_peer(bench, name, peer):
    """Each pair has a seed of its own, since the accuracy of a few trees varies with it."""
    data, new = bench.data(name), bench.data(name, held_out=True)
    seeds = {"python": itertools.count(), peer: itertools.count()}

    def run(who):
        job = Job.of("forest", data, seed=next(seeds[who]))
        trained = bench.do(job) if who == "python" else bench.contend(who, "train", job)
        return replace(trained, stats=bench.contend(who, "score", replace(job, data=new)).stats)

    own, theirs = bench.pairs(lambda: run("python"), lambda: run(peer))
    print(f"{name}: a forest\n  rainforest {summary(own)}\n  {peer:10} {summary(theirs)}")
    speedup, text = ratio(theirs, own)
    bench.judge(f"{text} as fast; target {MIN_SPEEDUP[peer]}x", speedup >= MIN_SPEEDUP[peer])
    accuracy, its_accuracy = (statistics.fmean(run.stats["score"] for run in runs) for runs in (own, theirs))
    bench.judge(f"accuracy {accuracy:.4f}, against {its_accuracy:.4f}", accuracy >= its_accuracy - MOST_ACCURACY_LOST)
    speedup, text = ratio(theirs, own, lambda run: run.stats["seconds"])
    text = f"predicts in {statistics.median(run.stats['seconds'] for run in own):.2f} s, {text} as fast"
    if peer != "sklearn":
        print(f"  {text}")
        return
    bench.judge(f"{text}; target {MIN_PREDICTION_SPEEDUP}x", speedup >= MIN_PREDICTION_SPEEDUP)
    size, its_size = (bench.model_of(who).stat().st_size for who in seeds)
    text = f"a file of {size / 1e6:.0f} MB, {size / its_size:.2f} of the pickle; target at most {MOST_FILE_SHARE:.2f}"
    bench.judge(text, size / its_size <= MOST_FILE_SHARE)


def within_budget(bench, name):
    job = Job.of("forest", bench.data(name), trees=LARGE_TREES)
    ample, tight = bench.do(job), bench.do(job, "--memory", f"{BUDGET_MIB}MiB")
    print(f"{name}: {LARGE_TREES} trees\n  ample memory {summary([ample])}\n  {BUDGET_MIB} MiB      {summary([tight])}")
    bench.judge("within the budget, to the same bytes", tight.peak_mib <= BUDGET_MIB and tight.model == ample.model)
    flags = bench.data(name, held_out=True), "--memory", f"{BUDGET_MIB}MiB", "--quiet"
    scoring = bench.timed("-m", "rainforest", "evaluate", bench.folder / "model.rf", *flags)
    size = (bench.folder / "model.rf").stat().st_size
    bench.judge(f"evaluating its file of {size / 1e6:.0f} MB: {summary([scoring])}", scoring.peak_mib <= BUDGET_MIB)
