"""Input past a stated limit is refused, before all of it is read."""

import numpy as np
import pyarrow as pa
import pytest
from processes import on_calls
from tables import fit, refusal

from rainforest.data import blocks, drafts, outline
from rainforest.data.sources.wanted import MAX_COLUMNS

ROWS = np.arange(40_000)


def test_columns(text_file):
    names = [f"c{number}" for number in range(MAX_COLUMNS)] + ["y"]
    for data in (dict.fromkeys(names, np.zeros(1)), text_file(",".join(names) + "\n" + "1," * MAX_COLUMNS + "1\n")):
        assert "50,001 columns" in refusal(fit, data)


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({"x": ROWS, "y": ROWS / 100}, {"task": "classification"}, "'y' of the table has more than 1,024 values"),
        ({"x": ROWS, "y": ROWS.astype(str)}, {}, "'y' of the table has more than 1,024 values"),
        ({"x": ROWS, "y": ROWS % 2}, {"categorical": ["x"]}, "'x' of the table has more than 3,000 categories"),
    ],
)
def test_classes_and_categories(columns, options, words, monkeypatch):
    monkeypatch.setattr(outline, "MAX_CATEGORIES", 3000)
    monkeypatch.setattr(blocks, "MAX_BLOCK_ROWS", 2000)
    late_drafts = on_calls(monkeypatch, drafts, "_to_draft", {3}, lambda: None)
    assert words in refusal(fit, columns, n_jobs=1, **options)
    assert late_drafts == []


def test_an_identifier_has_no_limit(monkeypatch):
    monkeypatch.setattr(outline, "MAX_CATEGORIES", 3000)
    assert fit({"id": ROWS.astype(str), "x": ROWS % 3, "y": ROWS % 2}).features == ["x"]


def test_the_size_of_a_category():
    columns = {"x": [1, 2], "essay": pa.array(["a", "a" * (2**20 + 1)]), "y": ["a", "b"]}
    assert "'essay' of the table has a value of over 1 MiB" in refusal(fit, columns)
    assert fit(columns, ignore=["essay"]).features == ["x"]
