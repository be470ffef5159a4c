import os
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import fit, random_problem, saved_bytes

import rainforest
from rainforest import RainforestError
from rainforest.grow import assembly
from rainforest.model import file, header
from rainforest.model.tree import join_stretches

SAMPLES = Path(__file__).parent / "formats"
SAMPLE_ROWS = {
    "x": [0.5, 1.5, None, 3.5, 0.5, 0.5, 0.5],
    "kind": ["a", "a", "a", "a", "é", "a", "a"],
    "when": pa.array([0, 0, 0, 0, 0, 9, 0], pa.timestamp("ms", "UTC")),
    "code": [1, 1, 1, 1, 1, 1, 2**40],
    "y": ["p", "q", "r", "s", "t", "u", "v"],
}


@pytest.fixture
def model():
    return fit(SAMPLE_ROWS, categorical=["code"])


@pytest.mark.parametrize("seed", range(800, 815))
def test_a_model_comes_back_whole(seed, tmp_path):
    table, options, _ = random_problem(seed)
    model = fit(table, **options)
    written = saved_bytes(model, tmp_path)
    loaded = rainforest.load(tmp_path / "bytes.rf")
    assert loaded.nodes().equals(model.nodes()) and loaded.options == model.options
    assert (loaded.predict(table) == model.predict(table)).all()
    assert saved_bytes(loaded, tmp_path) == written


@pytest.mark.parametrize("seed", range(820, 826))
def test_a_model_of_many_row_groups_held_on_disk(seed, shrink, tmp_path, monkeypatch):
    table, options, _ = random_problem(seed, rows=600)
    whole = fit(table, **options)
    monkeypatch.setattr(file, "GROUP_BYTES", 700)
    monkeypatch.setattr(file, "LOADED_BYTES", 0)
    monkeypatch.setattr(header, "LINE_LEVELS", 3)
    written = saved_bytes(fit(table, **options), tmp_path)
    shrink(subtree_rows=20)
    monkeypatch.setattr(assembly, "STRETCH_NODES", 3)
    assert saved_bytes(fit(table, **options), tmp_path) == written

    loaded = rainforest.load(tmp_path / "bytes.rf")
    (tmp_path / "bytes.rf").write_bytes(b"")
    for model in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert model.nodes().equals(whole.nodes()) and repr(model) == repr(whole)
        assert (model.apply(table) == whole.apply(table)).all()


def test_readers_of_a_model_on_disk_do_not_rely_on_the_position_that_forks_share(model, tmp_path, monkeypatch):
    monkeypatch.setattr(file, "LOADED_BYTES", 0)
    written = saved_bytes(model, tmp_path)
    contents = rainforest.load(tmp_path / "bytes.rf")._file.contents
    reader = contents.open()
    head = reader.read(10)
    os.lseek(contents._file.fileno(), 3, os.SEEK_SET)
    assert head + reader.read() == written


def test_a_pickle_holds_only_the_file_and_the_stats():
    model = pickle.loads((SAMPLES / "1-tree.pickle").read_bytes())
    assert model.predict(SAMPLE_ROWS).tolist() == SAMPLE_ROWS["y"]
    assert model.__reduce__()[1] == ((SAMPLES / "1-tree.rf").read_bytes(), {})


def test_what_a_model_hands_out_cannot_change_it(model):
    model.options["query"] = "absent"
    with pytest.raises(ValueError, match="read-only"):
        model.classes[0] = "other"
    assert model.evaluate(SAMPLE_ROWS).accuracy == 1


@pytest.mark.parametrize("learner", ["tree", "boost"])
@pytest.mark.parametrize("version", range(1, file.FORMAT + 1))
def test_every_format_still_opens(version, learner):
    assert rainforest.load(SAMPLES / f"{version}-{learner}.rf").predict(SAMPLE_ROWS).tolist() == SAMPLE_ROWS["y"]


def test_damage_is_refused_or_harmless(model, tmp_path):
    written, path, refused = saved_bytes(model, tmp_path), tmp_path / "damaged.rf", 0
    for at in range(0, len(written), 3):
        path.write_bytes(written[:at] + bytes([written[at] ^ 5]) + written[at + 1 :])
        try:
            assert rainforest.load(path).nodes().equals(model.nodes())
        except RainforestError:
            refused += 1
    assert refused > len(written) / 10


def test_other_files_are_refused(model, tmp_path):
    (tmp_path / "cut.rf").write_bytes(saved_bytes(model, tmp_path)[:-9])
    (tmp_path / "pickle.rf").write_bytes(pickle.dumps({"a": 1}))
    pq.write_table(pa.table(SAMPLE_ROWS), tmp_path / "data.rf")
    for name in ("cut.rf", "pickle.rf", "data.rf", "absent.rf"):
        with pytest.raises(RainforestError, match=name):
            rainforest.load(tmp_path / name)


def test_a_later_format_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(header, "FORMAT", header.FORMAT + 1)
        fit(SAMPLE_ROWS).save(tmp_path / "later.rf")
    with pytest.raises(RainforestError, match="Upgrade"):
        rainforest.load(tmp_path / "later.rf")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda tree: np.put(tree.nodes["feature"], -1, 0),  # a child past the end
        lambda tree: np.put(tree.nodes["feature"], [0, -1], [-1, 0]),  # a node that is its own descendant
        lambda tree: np.put(tree.nodes["feature"], 0, 9),
        lambda tree: np.put(tree.nodes["missing"], 0, 2),
        lambda tree: np.put(tree.nodes["heaviest"], 0, 2),
        lambda tree: (np.put(tree.nodes["feature"], -1, 0), np.put(tree.nodes["children"], -1, 2)),
        lambda tree: np.put(tree.branches, 0, 2),
        lambda tree: np.put(tree.categories, 0, 99),
    ],
)
def test_a_bad_tree_with_a_right_checksum_is_refused(spoil, model, tmp_path):
    tree = join_stretches(list(model._file.stretches()))
    spoil(tree)
    file.write_model(model._file.header, [tree], 1 << 20, tmp_path).save(tmp_path / "spoilt.rf")
    with pytest.raises(RainforestError, match="not a whole rainforest model"):
        rainforest.load(tmp_path / "spoilt.rf")


def test_a_failed_save_leaves_the_older_file(model, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model.rf").write_text("older")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(RainforestError, match="No space left"):
        model.save(tmp_path / "model.rf")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]
