"""What training and prediction say."""

import datetime as dt

import numpy as np
import pytest
from tables import fit, refusal

import rainforest

RNG = np.random.default_rng(0)


def test_training_begins_with_what_it_understood(capsys):
    columns = {
        "id": [f"row {number}" for number in range(200)],
        "size": RNG.random(200),
        "weight": RNG.random(200),
        "colour": RNG.choice(["red", "blue"], 200),
        "day": [dt.date(2024, 1, 1)] * 200,
        "tags\x1b": [[1]] * 200,
        "y": ["no", "yes"] * 99 + [None] * 2,
    }
    rainforest.train(columns, "y")
    assert capsys.readouterr().err.splitlines()[:5] == [
        "Rows: 198 (2 more skipped: no target)",
        "Target 'y': classification, 2 classes ('no', 'yes')",
        "Columns: 2 numeric, 1 categorical, 1 time",
        "Left out 'tags\\x1b': lists, maps and structs cannot be learned from.",
        "Left out 'id': an identifier, different in nearly every row. To keep one, name it in categorical.",
    ]


@pytest.mark.parametrize(
    ("columns", "options", "why"),
    [
        ({"x": [1, 2], "y": ["a", "a"]}, {}, "all rows have the same value of 'y'"),
        ({"x": [1, 2], "y": [0.1, 0.1]}, {}, "all rows have the same value of 'y'"),
        ({"x": [1, 1], "y": ["a", "b"]}, {}, "every column is constant"),
        ({"x": [1, 2], "y": ["a", "b"]}, {"min_samples_leaf": 2}, "no split satisfies min_samples_leaf"),
    ],
)
def test_why_a_tree_is_one_leaf(columns, options, why):
    assert fit(columns, **options).stats["notes"] == [f"The tree is one leaf: {why}."]


@pytest.mark.parametrize("target", ["delay", "late"])
def test_a_leak_is_pointed_out(target):
    a, b, noise = RNG.standard_normal((3, 500))
    columns = {"a": a, "b": b, "copy": a + b + noise, "delay": a + b + noise, "late": a + b + noise > 1}
    (note,) = fit(columns, target, features=["a", "b", "copy"]).stats["notes"]
    assert note.startswith("Column 'copy' gives nearly all the gain")
    assert fit(columns, target, features=["a", "b"]).stats["notes"] == []


def test_rows_with_something_new_are_counted(capsys):
    model = fit({"x": [1, 2, 2, 2], "kind": ["p", "p", "q", None], "y": ["a", "b", "c", "c"]}, features=["x", "kind"])
    new = {"x": [1, None, 2, 2, None], "kind": ["p", "p", "new", None, "p"], "y": ["a"] * 5}
    assert model.evaluate(new, progress=False).rows_unseen == 3
    model.predict(new)
    assert capsys.readouterr().err.startswith("3 rows of 5 had a category or a missing value")


def test_a_mistyped_name_gets_the_nearest():
    columns = {"height": [1, 2], "y": [0, 1]}
    assert "Did you mean 'entropy'" in refusal(fit, columns, criterion="entorpy")
    assert "Did you mean 'Height'" in refusal(fit(columns).predict, {"Height": [1]})
    assert "Did you mean 'where'" in refusal(fit(columns).predict, columns, wher="y = 1")
