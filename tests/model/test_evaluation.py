import html.parser
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn import metrics
from sklearn.tree import DecisionTreeRegressor
from tables import fit, refusal

from rainforest.data import blocks
from rainforest.model import curves


def sample(classes, seed, rows=1500):
    rng = np.random.default_rng(seed)
    x = rng.random((2, rows))
    return {"a": x[0], "b": x[1], "y": np.array(classes)[((x[0] + rng.random(rows)) / 2 * len(classes)).astype(int)]}


@pytest.mark.parametrize("depth", [3, None])
@pytest.mark.parametrize(("classes", "positive"), [(["no", "yes"], None), ([0, 1], 0), (["p", "q", "r", "s"], None)])
def test_scores_of_classes_agree_with_scikit_learn(classes, positive, depth, monkeypatch):
    model, new = fit(sample(classes, 0), max_depth=depth, positive_class=positive), sample(classes, 1)
    monkeypatch.setattr(blocks, "MAX_BLOCK_ROWS", 200)
    result, y, predicted, chances = model.evaluate(new), new["y"], model.predict(new), model.predict_proba(new)
    is_class, judged = y[:, None] == model.classes, slice(None) if len(classes) > 2 else 1 if positive is None else 0
    by_class = metrics.precision_recall_fscore_support(y, predicted, average=None, zero_division=0)
    assert result.scores == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, predicted),
            "null_accuracy": is_class.mean(axis=0).max(),
            "auc": metrics.roc_auc_score(is_class[:, judged], chances[:, judged]),
            "average_precision": metrics.average_precision_score(is_class[:, judged], chances[:, judged]),
            "f1": by_class[2][judged].mean(),
            "log_loss": metrics.log_loss(y, chances),
        },
        abs=1e-10,
    )
    assert result.confusion == metrics.confusion_matrix(y, predicted).tolist()
    expected = [*by_class[:3], (predicted[:, None] == model.classes).mean(axis=0), is_class.mean(axis=0)]
    np.testing.assert_allclose([[*own.values()] for own in result.per_class.values()], np.transpose(expected))
    assert np.mean([metrics.auc(*np.transpose(own)) for own in result.roc.values()]) == pytest.approx(
        result.auc, abs=1e-3
    )
    assert json.loads(json.dumps(result.to_dict()))["classes"] == classes and f"{result.auc:.4f}" in str(result)


def test_rows_with_no_class_or_a_new_one():
    model = fit({"x": [1, 2], "y": ["b", "c"]})
    result = model.evaluate({"x": [1, 2, 2, 2], "y": ["b", "c", "a", None]})
    assert (result.rows, result.rows_skipped, result.classes) == (3, 1, ["a", "b", "c"])
    assert result.confusion == [[0, 0, 1], [0, 1, 0], [0, 0, 1]] and result.auc == 0.75
    assert model.evaluate({"x": [1], "y": ["b"]}).auc is None


def test_too_many_scores_are_coarsened_whatever_their_order(monkeypatch):
    model, new = fit(sample([0, 1], 0, rows=20_000), min_samples_leaf=30), sample([0, 1], 1)
    exact = model.evaluate(new).auc
    monkeypatch.setattr(curves, "MOST_SCORES", 100)
    coarse = model.evaluate(new).auc
    monkeypatch.setattr(blocks, "MAX_BLOCK_ROWS", 70)
    assert model.evaluate(new).auc == coarse != exact == pytest.approx(coarse, abs=0.005)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e12, 1), (0, 1e150)])
def test_scores_of_numbers_agree_with_scikit_learn(offset, scale, monkeypatch):
    x, noise = np.random.default_rng(0).random((2, 900))
    columns = {"x": x, "y": offset + scale * (x + noise)}
    model = fit(columns, max_depth=5)
    monkeypatch.setattr(blocks, "MAX_BLOCK_ROWS", 25)
    result, pair = model.evaluate(columns), (columns["y"] - offset, model.predict(columns) - offset)
    expected = metrics.root_mean_squared_error(*pair), metrics.mean_absolute_error(*pair), metrics.r2_score(*pair)
    assert (result.rmse, result.mae, result.r2) == pytest.approx(expected, rel=1e-4 if offset else 1e-12)
    edges = [low for low, _, _ in result.residuals] + [result.residuals[-1][1]]
    np.testing.assert_allclose(
        [rows for *_, rows in result.residuals], np.histogram(pair[0] - pair[1], edges)[0], atol=8
    )


@pytest.mark.parametrize("positive", ["no", "yes"])
def test_a_threshold(positive, tmp_path):
    new = sample(["no", "yes"], 0)
    model = fit(new, max_depth=4, positive_class=positive)
    expected = model.predict_proba(new)[:, int(positive == "yes")] >= 0.2
    assert ((model.predict(new, threshold=0.2) == positive) == expected).all()
    assert model.evaluate(new, threshold=0.2).per_class[positive]["predicted_rate"] == expected.mean()
    model.predict_to(new, tmp_path / "out.parquet", threshold=0.2)
    assert ((pq.read_table(tmp_path / "out.parquet")["prediction"].to_numpy() == positive) == expected).all()
    assert "from 0 to 1" in refusal(model.predict, new, threshold=2)
    assert "two classes" in refusal(fit(sample([*"pqr"], 0)).predict, new, threshold=0.5)


@pytest.mark.parametrize("y", [[False, True], [0.5, 2.0], np.array(["2024-01-01", "2024-01-02"], "datetime64[ns]")])
def test_a_models_own_class_can_be_the_positive_one(y):
    columns = {"x": [1, 2], "y": y}
    model = fit(columns, positive_class=fit(columns).classes[0])
    assert (model.predict(columns, threshold=0) == y[0]).all()


def test_importances_agree_with_scikit_learn():
    x = np.random.default_rng(0).random((4, 500)).astype("f4")
    y = x[0] + 3 * x[1] + x[3].astype(float)
    peer = DecisionTreeRegressor(min_samples_leaf=10).fit(x[:3].T, y)
    found = fit({"a": x[0], "b": x[1], "c": x[2], "y": y}, min_samples_leaf=10).importances()
    assert found == pytest.approx(dict(zip("abc", peer.feature_importances_, strict=True))) and [*found] == [*"bac"]


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.opened, self.closed, self.text, self.attributes = [], [], "", set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.opened.append(tag)
        self.attributes |= dict(attributes).keys()

    def handle_endtag(self, tag):
        self.closed.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("numbers", [False, True])
def test_the_report_stands_alone_and_users_text_stays_text(numbers, tmp_path):
    name, rng = "<script>alert(1)</script>", np.random.default_rng(0)
    y = rng.random(9000) if numbers else rng.choice(["<img src=x>", "a&b"], 9000)
    columns = {name: rng.random(9000), "kind": rng.choice(['"><a href=x>', "é"], 9000), "<i>": y}
    fit(columns, "<i>").evaluate(columns, report=tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert not {"script", "img", "a", "i", "link"} & {*page.opened} and not {"src", "href"} & page.attributes
    assert 10 < page.opened.count("details") == page.closed.count("details") < 2000
    assert all(words in page.text for words in (name, "Residuals" if numbers else "Confusion", "not shown"))
