"""`shard` and `generate`."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import fit, refusal, write_shards

import rainforest
from rainforest.data import blocks


def test_shard_keeps_rows_order_and_types(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCK_ROWS", 20)
    numbers = np.arange(1000, dtype="i2")
    table = pa.table({"n": numbers, "text": numbers.astype(str), "list": [[n] for n in range(1000)]})
    paths = rainforest.shard(write_shards(table, tmp_path / "in", [7, 30, 900]), tmp_path / "out", rows_per_shard=300)
    assert [pq.read_metadata(path).num_rows for path in paths] == [300, 300, 300, 100]
    assert pq.read_table(tmp_path / "out").equals(table)


def test_a_folder_with_something_in_it_is_never_touched(tmp_path):
    folder = write_shards(pa.table({"x": [1]}), tmp_path / "data")
    before = (folder / "part-000.parquet").read_bytes()
    with pytest.raises(rainforest.RainforestError, match="already holds"):
        rainforest.shard({"x": [2]}, folder)
    assert [path.read_bytes() for path in folder.iterdir()] == [before]


def test_an_empty_folder_is_filled_and_not_replaced(tmp_path):
    before = tmp_path.stat().st_ino
    assert rainforest.shard({"x": [1]}, tmp_path) == list(tmp_path.iterdir())
    assert tmp_path.stat().st_ino == before


def test_a_failed_shard_leaves_nothing(tmp_path):
    with pytest.raises(rainforest.RainforestError, match="'x'"):
        rainforest.shard([{"x": [1]}, {"x": pa.array([2**63], pa.uint64())}], tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def in_group_a(function, salary, commission, age, elevel, hvalue, hyears, loan, **_):
    """The paper's rules, one applicant at a time."""
    salary, total, loan = salary / 1e3, (salary + commission) / 1e3, loan / 1e3
    low, middle, high = 25 <= salary <= 75, 50 <= salary <= 100, 75 <= salary <= 125
    small, medium, large = 100 <= loan <= 300, 200 <= loan <= 400, 300 <= loan <= 500
    by_age = {
        1: (True, False, True),
        2: (middle, high, low),
        3: (elevel <= 1, 1 <= elevel <= 3, elevel >= 2),
        4: (low if elevel <= 1 else middle, middle if 1 <= elevel <= 3 else high, middle if elevel >= 2 else low),
        5: (small if middle else medium, medium if high else large, large if low else small),
        6: (50 <= total <= 100, 75 <= total <= 125, 25 <= total <= 75),
    }
    if function in by_age:
        return by_age[function][(age >= 40) + (age >= 60)]
    equity = hvalue / 1e3 * max(hyears - 20, 0) / 10
    rest = {7: -loan / 5 - 20, 8: -5 * elevel - 20, 9: -5 * elevel - loan / 5 - 10, 10: -5 * elevel + equity / 5 - 10}
    return 2 * total / 3 + rest[function] > 0


@pytest.mark.parametrize(
    ("function", "share"), list(enumerate([0.67, 0.39, 0.53, 0.38, 0.40, 0.40, 0.49, 0.98, 0.49, 0.998], 1))
)
def test_quest_functions(function, share, tmp_path):
    people = pq.read_table(rainforest.generate(tmp_path / "out", 20_000, function, perturbation=0)).to_pylist()
    labels = [person["label"] == "A" for person in people]
    assert labels == [in_group_a(function, **person) for person in people]
    assert np.mean(labels) == pytest.approx(share, abs=0.015)


def test_perturbation_moves_numbers_within_their_ranges_and_the_seed_repeats(tmp_path):
    def people(name, **options):
        return pq.read_table(rainforest.generate(tmp_path / name, 300_000, **options))

    exact, moved = people("exact", perturbation=0), people("moved", n_jobs=1)
    assert moved.equals(people("again", n_jobs=2)) and not moved.equals(people("other", random_state=1))
    assert moved.select(["label", "elevel", "car", "zipcode"]).equals(
        exact.select(["label", "elevel", "car", "zipcode"])
    )
    assert 6000 < np.abs(np.subtract(moved["salary"], exact["salary"])).max() <= 6500
    assert (np.min(moved["salary"]), np.max(moved["salary"]), np.max(moved["age"])) == (20_000, 150_000, 80)
    assert (np.equal(moved["commission"], 0) == np.equal(exact["commission"], 0)).all()


def test_a_name_that_the_system_refuses(tmp_path):
    with pytest.raises(rainforest.RainforestError, match="Cannot write"):
        rainforest.shard({"x": [1]}, tmp_path / ("long" * 100))


@pytest.mark.parametrize("name", ["part-00000", "rows.dat"])
def test_no_result_replaces_text_but_it_may_replace_an_export(name, text_file):
    model = fit({"x": [1, 2], "y": ["a", "b"]})
    assert "holds other data" in refusal(model.save, text_file("x,y\n1,a\n", name))
    for kind in ("json", "onnx", "sql", "dot"):
        model.save(path := text_file(model.export(kind), name))
        assert rainforest.load(path).features == ["x"]
