import json
import os
import signal

import numpy as np
import pyarrow as pa
import pytest
from processes import on_calls, run
from tables import fit, random_problem, saved_bytes

from rainforest import RainforestError
from rainforest.runtime.checkpoint import FOLDER, Checkpoint, open_checkpoint

DIE_WHILE_SAVING = """
import itertools, os
saves = itertools.count(1)
os.fsync = lambda _: next(saves) == {} and os.kill(os.getpid(), 9)
"""


def interrupted(monkeypatch, save, data, **options):
    """Whether training got as far as this save."""

    def press_ctrl_c():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        on_calls(patch, Checkpoint, "put", [save], press_ctrl_c)
        try:
            fit(data, **options)
        except KeyboardInterrupt:
            return True
    return False


@pytest.mark.parametrize("save", [1, 2, 5, 12, 20])
def test_a_killed_coordinator_goes_on(save, lake, tmp_path):
    command = *lake.command, "--out", "model.rf", "--checkpoint", "saved", "--n-jobs", 2
    assert run(*command, before=DIE_WHILE_SAVING.format(save), cwd=tmp_path)[0] == -signal.SIGKILL
    assert not (tmp_path / "model.rf").exists()
    status, errors = run(*command, cwd=tmp_path)
    assert status == 0 and ("Going on from the checkpoint" in errors) == (save > 3)
    assert (tmp_path / "model.rf").read_bytes() == lake.model and list((tmp_path / "saved").iterdir()) == []


@pytest.mark.parametrize("seed", range(40, 52))
def test_runs_of_other_sizes_each_take_it_further(seed, shrink, tmp_path, monkeypatch):
    table, options, _ = random_problem(seed, rows=600)
    options |= [{}, {"prune": "auto"}, {"max_leaf_nodes": 12}, {"prune": "cost_complexity", "ccp_alpha": 0.002}][
        seed % 4
    ]
    shrink(subtree_rows=30)
    expected = saved_bytes(fit(table, **options), tmp_path)
    for subtree_rows, block_rows, save in [(100, 50, 4), (40, 200, 11), (5, 97, 14), (300, 600, 5)]:
        shrink(subtree_rows, block_rows)
        interrupted(monkeypatch, save, table, **options, checkpoint=tmp_path, n_jobs=1 + save % 2)
    assert saved_bytes(fit(table, **options, checkpoint=tmp_path), tmp_path) == expected


def test_a_model_that_cannot_be_saved_is_not_grown_again(lake, tmp_path):
    command = *lake.command, "--out", "model.rf", "--checkpoint", "saved", "--stats", "stats.json"
    full_disk = "import shutil\ndef fail(*_): raise OSError(28, 'No space left')\nshutil.copyfileobj = fail"
    assert "No space left" in run(*command, before=full_disk, cwd=tmp_path)[1]
    assert run(*command, cwd=tmp_path)[0] == 0 and (tmp_path / "model.rf").read_bytes() == lake.model
    assert json.loads((tmp_path / "stats.json").read_text())["passes"] == 0


class TestRefusals:
    @pytest.fixture
    def columns(self, shrink, tmp_path, monkeypatch):
        shrink(subtree_rows=50)
        rng = np.random.default_rng(0)
        columns = {"x": rng.random(500), "kind": rng.choice(["a", "b"], 500), "y": rng.random(500)}
        assert interrupted(monkeypatch, 8, columns, checkpoint=tmp_path)
        return columns

    def test_other_options(self, columns, tmp_path):
        with pytest.raises(RainforestError, match="was made with other options"):
            fit(columns, checkpoint=tmp_path, max_depth=3)
        assert fit(columns, checkpoint=tmp_path).stats["levels"] > 0

    @pytest.mark.parametrize("change", ["a value", "a target", "a level", "a row"])
    def test_other_data(self, change, columns, tmp_path):
        if change == "a level":
            columns["kind"][columns["kind"] == "b"] = "c"
        elif change != "a row":
            values = columns["x" if change == "a value" else "y"]
            values[300] = np.nextafter(values[300], 1)
        with pytest.raises(RainforestError, match="was made with other data"):
            fit(pa.table(columns).slice(change == "a row"), checkpoint=tmp_path)

    def test_damage(self, columns, tmp_path):
        top = tmp_path / FOLDER / "top"
        top.write_bytes(top.read_bytes()[:-9] + b"\1" + top.read_bytes()[-8:])
        with pytest.raises(RainforestError, match=f"is damaged. To start anew, remove .*{FOLDER}"):
            fit(columns, checkpoint=tmp_path)

    def test_a_missing_file(self, columns, tmp_path):
        (tmp_path / FOLDER / "top").unlink()
        with pytest.raises(RainforestError, match="is damaged"):
            fit(columns, checkpoint=tmp_path)

    def test_code_in_a_checkpoint_is_not_run(self, columns, tmp_path):
        class Trap:
            def __reduce__(self):
                return os.mkdir, (str(tmp_path / "sprung"),)

        Checkpoint("", tmp_path / FOLDER).put("top", Trap())
        with pytest.raises(RainforestError, match="is damaged"):
            fit(columns, checkpoint=tmp_path)
        assert not (tmp_path / "sprung").exists()

    def test_another_job_is_using_it(self, columns, tmp_path):
        with open_checkpoint(str(tmp_path), {}), pytest.raises(RainforestError, match="Another job is using"):
            fit(columns, checkpoint=tmp_path)


def test_a_mistake_leaves_no_checkpoint_and_success_spares_other_files(tmp_path):
    columns = {"x": [1, 2, 3], "y": [1, 2, 3]}
    (tmp_path / "notes").touch()
    with pytest.raises(RainforestError, match="Set task"):
        fit(columns, checkpoint=tmp_path)
    fit(columns, checkpoint=tmp_path, task="regression")
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]
