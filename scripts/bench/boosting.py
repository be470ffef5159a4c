"""The benchmarks of boosting."""

from functools import partial

from bench.harness import Job, ratio, summary

MIN_SPEEDUP = {"lightgbm": 2, "xgboost": 2, "xgboost-disk": 2, "xgboost-exact": 5}
MOST_ACCURACY_LOST, MOST_NDCG_LOST = 0.003, 0.01
BUDGET_MIB = 512


def against_peers(bench, name, shape, peers=("lightgbm", "xgboost"), *flags):
    job, new = Job.of("boost", bench.data(name), **shape), bench.data(name, held_out=True)
    print(f"{name}: boosting {shape} {' '.join(flags)}")
    for peer in peers:
        ours, theirs = bench.pairs(lambda: bench.do(job, *flags), partial(bench.contend, peer, "train", job))
        print(f"  {'rainforest':14} {summary(ours)}\n  {peer:14} {summary(theirs)}")
        speedup, text = ratio(theirs, ours)
        bench.judge(f"{text} as fast; target {MIN_SPEEDUP[peer]}x", speedup >= MIN_SPEEDUP[peer])
        own, its = bench.our_score(new), bench.its_score(peer, job, new)
        bench.judge(f"accuracy {own:.4f}, against {its:.4f}", own >= its - MOST_ACCURACY_LOST)
    return ours


def from_disk(bench, name, shape):
    tight = against_peers(bench, name, shape, ["xgboost-disk"], "--memory", f"{BUDGET_MIB}MiB")
    ample = bench.do(Job.of("boost", bench.data(name), **shape))
    print(f"  {'ample memory':14} {summary([ample])}")
    bench.judge(
        "within the budget, to the same bytes", all(r.peak_mib <= BUDGET_MIB and r.model == ample.model for r in tight)
    )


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
