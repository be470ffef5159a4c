from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from tables import as_read, fit, saved_bytes, write_shards

from rainforest.data import blocks, dataset, outline, survey
from rainforest.data.text import reader, scan
from rainforest.grow import limits, spies, stage
from rainforest.learners import rehearsal, setup, training
from rainforest.options import Options
from rainforest.runtime.kits import compile_kits

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_configure():
    """Compile once for all processes, and before any test scales the engine down or starts a job with a budget."""
    compile_kits(rehearsal.kits_for([Options(learner="forest"), Options(learner="boost")], training.train))
    fit({"x": [0], "y": [0]}).explain({"x": [0]})


@pytest.fixture
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the real data sets are not here")
    return REAL_DATA


@pytest.fixture
def limit(monkeypatch):
    """Override some of the grower's limits."""
    overrides = {}
    monkeypatch.setattr(setup, "limits_for", lambda *facts: replace(limits.limits_for(*facts), **overrides))
    return overrides.update


@pytest.fixture
def shrink(monkeypatch, limit):
    """Scale the engine down, so that a few hundred rows take the paths that millions do."""

    def apply(subtree_rows, block_rows=97, few_values=30):
        limit(bundle_rows=subtree_rows, block_rows=subtree_rows, part_rows=4 * subtree_rows, crowded_cells=100)
        monkeypatch.setattr(stage, "FEWEST_CROWDED_NODES", 2)
        monkeypatch.setattr(blocks, "MAX_BLOCK_ROWS", block_rows)
        monkeypatch.setattr(survey, "FEW_VALUES", few_values)
        monkeypatch.setattr(outline, "CODE_SAMPLE_ROWS", 64)
        monkeypatch.setattr(dataset, "SPIES_SAMPLE_SHARE", 3)
        monkeypatch.setattr(spies, "MIN_SAMPLE_ROWS", 4)
        monkeypatch.setattr(spies, "MAX_VALUES_PER_ROW", 100)

    return apply


@pytest.fixture(params=["levels", "both", "subtrees"])
def phase(request, shrink, limit):
    """Grow all nodes level by level over the blocks, or the large ones only, or all depth first."""
    shrink({"levels": 0, "both": 60, "subtrees": 10**9}[request.param])
    limit(mean_twig_rows=15 if request.param == "both" else 10**9)
    return request.param


@pytest.fixture
def text_file(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def read(text_file, tmp_path):
    """Some text, as the table that it is read as."""
    return lambda text, **options: as_read(text_file(text), tmp_path, **options)


@pytest.fixture
def short_spans(monkeypatch):
    """Cut text every few rows."""
    monkeypatch.setattr(scan, "SPAN_BYTES", 50)
    monkeypatch.setattr(scan, "COLUMN_SPAN_BYTES", 1)
    monkeypatch.setattr(reader, "BATCH_BYTES", 120)
    monkeypatch.setattr(blocks, "MAX_BLOCK_ROWS", 7)


class Lake(NamedTuple):
    """Shards that are large enough for both phases, options to train with, and the bytes that those give."""

    folder: Path
    options: dict
    model: bytes

    @property
    def command(self):
        return "train", self.folder, "--target", "y", "--prune", "none", "--max-depth", self.options["max_depth"]


@pytest.fixture(scope="session")
def lake(tmp_path_factory):
    rng, rows, folder = np.random.default_rng(0), 400_000, tmp_path_factory.mktemp("lake")
    x, kind = rng.standard_normal((3, rows)), rng.integers(0, 30, rows)
    y = x[0] * x[1] + np.sin(kind) + rng.standard_normal(rows) > 0
    columns = {"a": x[0], "b": pa.array(x[1].astype("f4"), mask=x[2] > 1), "kind": kind.astype(str), "y": y}
    shards = write_shards(pa.table(columns), folder / "data", range(50_000, rows, 50_000))
    return Lake(shards, {"max_depth": 9}, saved_bytes(fit(shards, max_depth=9), folder))
