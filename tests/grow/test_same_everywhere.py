"""Nothing that decides only the cost changes a byte of the model."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import fit, random_problem, saved_bytes, write_shards


@pytest.mark.parametrize("seed", range(300, 330))
def test_exact_methods_agree(seed, phase):
    table, options, _ = random_problem(seed)
    spies, sse, avc = (fit(table, **options, split_method=method).nodes() for method in ("spies", "sse", "avc"))
    assert spies.equals(sse)
    assert spies.equals(avc)


@pytest.mark.parametrize("method", ["spies", "ss"])
@pytest.mark.parametrize("seed", range(400, 412))
def test_phases_workers_and_files(seed, method, shrink, tmp_path):
    table, options, _ = random_problem(seed, rows=1200)
    options |= {"split_method": method, "max_bins": 16 if method == "ss" else None}
    one_file = write_shards(table, tmp_path / "one")
    many_files = write_shards(table, tmp_path / "many", [1, 1, 300, 310, 900], row_group_size=70)
    results = set()
    for data, n_jobs, subtree_rows, block_rows in [
        (one_file, 1, 10**9, 5000),
        (many_files, 2, 0, 100),
        (one_file, 7, 90, 33),
    ]:
        shrink(subtree_rows, block_rows)
        results.add(saved_bytes(fit(data, **options, n_jobs=n_jobs), tmp_path))
    assert len(results) == 1


@pytest.mark.parametrize("seed", range(500, 506))
def test_processes(seed, shrink, tmp_path):
    shrink(subtree_rows=300, block_rows=400, few_values=1024)  # the workers' own limit is not patched
    table, options, _ = random_problem(seed, rows=3000)
    data = write_shards(table, tmp_path / "data", [1000]) if seed % 2 else table
    on_processes = fit(data, **options, backend="processes", n_jobs=2, scratch=tmp_path / "scratch")
    assert on_processes.stats["workers"] == 2 and on_processes.stats["spilled_bytes"] > 0
    assert saved_bytes(on_processes, tmp_path) == saved_bytes(fit(data, **options, n_jobs=1), tmp_path)
    assert list((tmp_path / "scratch").iterdir()) == []


@pytest.mark.parametrize("seed", range(600, 612))
def test_row_order_and_seed(seed, phase):
    table, options, _ = random_problem(seed, rows=800)
    by_label = fit(table.sort_by("y"), **options, random_state=5)
    assert by_label.nodes().equals(fit(table, **options).nodes())


def test_another_processor(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3, 60_000))
    score = x[0] * x[1] + rng.standard_normal(60_000)
    columns = {"a": x[0], "b": x[1], "c": x[2], "w": rng.random(60_000), "y": score, "k": np.digitize(score, [-1, 1])}
    pq.write_table(pa.table(columns), tmp_path / "data.parquet")
    program = (
        "import rainforest, sys\n"
        "from rainforest.runtime import kits; kits._rehearsal_begun.set()  # only the kernels that are called\n"
        "for target, criterion in ('y', 'squared_error'), ('k', 'entropy'):\n"
        "    options = dict(features=['a', 'b', 'c'], weight='w', criterion=criterion, max_depth=12)\n"
        "    rainforest.train('data.parquet', target, **options).save(f'{sys.argv[1]}-{target}.rf')\n"
        "boosting = dict(learner='boost', task='classification', ignore='y', n_estimators=30, validation=0.1)\n"
        "rainforest.train('data.parquet', 'k', **boosting).save(f'{sys.argv[1]}-b.rf')"
    )
    dispatched = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    generic = {"NUMBA_CPU_NAME": "generic", "NPY_DISABLE_CPU_FEATURES": dispatched}
    for name, settings in {"native": {}, "generic": generic}.items():
        subprocess.run([sys.executable, "-c", program, name], cwd=tmp_path, env=os.environ | settings, check=True)
    for target in "ykb":
        assert (tmp_path / f"native-{target}.rf").read_bytes() == (tmp_path / f"generic-{target}.rf").read_bytes()
