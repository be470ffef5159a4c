import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from tables import boost, fit

import rainforest

HOSTILE = "<script>alert(1)</script>"
ROWS = {HOSTILE: [HOSTILE, "b"] * 10, "y": [HOSTILE, "n"] * 10}


@pytest.mark.parametrize(
    "make",
    [
        lambda: fit(ROWS).describe(),
        lambda: pickle.loads(pickle.dumps(boost(ROWS).describe())),
        lambda: fit(ROWS).evaluate(ROWS),
        lambda: rainforest.cross_validate(ROWS | {"fold": [HOSTILE] * 10 + ["b"] * 10}, "y", fold_column="fold"),
        lambda: rainforest.tune(ROWS, "y", {"class_weight": [{HOSTILE: 2}]}, folds=2),
    ],
)
def test_results_show_as_html_in_which_users_text_stays_text(make):
    shown = make()
    assert "<table>" in shown._repr_html_() and "&lt;script&gt;" in shown._repr_html_() and HOSTILE in str(shown)
    assert "<script" not in shown._repr_html_()


def test_a_type_checker_knows_the_options(tmp_path):
    (tmp_path / "program.py").write_text("""import rainforest
model = rainforest.train("data", "y", learner="boost", max_depth=3, memory="1GB", ignore=["id"])
contents: bytes = model.export("onnx")
rainforest.train("data", "y", max_dept=3)
rainforest.tune("data", "y", {}, learner="bost")
model.predict("data", n_jobs="2")
""")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "program.py"]
    said = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True).stdout
    assert [line.split(":")[1] for line in said.splitlines() if ": error:" in line] == ["4", "5", "6"], said
