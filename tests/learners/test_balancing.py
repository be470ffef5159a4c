import numpy as np
import pytest
from tables import fit, refusal, saved_bytes

from rainforest.cli.flags import class_weights

RNG = np.random.default_rng(0)
X, W = RNG.random((2, 3000))
Y = np.where(RNG.random(3000) < X / 5, "rare", "usual")
COLUMNS = {"x": X, "w": W, "y": Y}


@pytest.mark.parametrize(
    ("options", "factor"),
    [
        ({"class_weight": {"rare": 4}}, 4),
        ({"class_weight": class_weights("rare=8, usual=2")}, 4),
        ({"class_weight": "balanced"}, np.sum(Y == "usual") / np.sum(Y == "rare")),
        ({"balance": "over"}, np.sum(Y == "usual") / np.sum(Y == "rare")),
    ],
)
def test_class_weights_multiply_the_rows_weights(options, factor, phase):
    model = fit(COLUMNS, weight="w", max_depth=4, **options)
    expected = fit(COLUMNS | {"w": W * np.where(Y == "rare", factor, 1)}, weight="w", max_depth=4)
    assert model.nodes()["threshold"].equals(expected.nodes()["threshold"])
    np.testing.assert_allclose(model.predict_proba(COLUMNS), expected.predict_proba(COLUMNS), atol=1e-9)


def test_undersampling_keeps_the_rare_class_and_as_many_others(shrink, tmp_path):
    model = fit(COLUMNS, balance="under")
    root = model.nodes().to_pylist()[0]
    assert root["rows"] * root["probabilities"][0] == pytest.approx(np.sum(Y == "rare"))
    assert root["probabilities"][0] == pytest.approx(0.5, abs=0.04) and model.stats["rows"] == root["rows"]
    assert not fit(COLUMNS, balance="under", random_state=1).nodes().equals(model.nodes())
    shrink(subtree_rows=50)
    assert saved_bytes(fit(COLUMNS, balance="under", n_jobs=2), tmp_path) == saved_bytes(model, tmp_path)


def test_a_class_of_no_weight_is_left_out():
    columns = {"x": [1, 2, 3], "y": [1, 2, 3]}
    assert fit(columns, task="classification", class_weight={"3": 0}).predict(columns).tolist() == [1, 2, 2]


def test_weights_are_no_evidence_for_a_split():
    noise = {"x": X, "y": RNG.random(3000) < 0.02}
    assert len(fit(noise, class_weight="balanced", prune="auto").nodes()) <= 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"class_weight": {"rear": 2}}, "Did you mean 'rare'"),
        ({"class_weight": {"rare": -1}}, "weights from 0 up"),
        ({"class_weight": {"rare": 0, "usual": 0}}, "No row is left"),
        ({"class_weight": "balanced", "balance": "under"}, "Keep one"),
        ({"target": "x", "balance": "under"}, "is for classes"),
        ({"positive_class": "neither"}, "no class 'neither'"),
        ({"ccp_alpha": 0.1}, "only to prune cost_complexity"),
    ],
)
def test_mistakes(options, words):
    assert words in refusal(fit, COLUMNS, **options)
