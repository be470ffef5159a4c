import numpy as np
import pytest

from rainforest import RainforestError
from rainforest.options import Options


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"max_dept": 3}, "Did you mean 'max_depth'"),
        ({"max_depth": 2.5}, "whole number from 1"),
        ({"max_depth": True}, "whole number from 1"),
        ({"min_samples_leaf": 0}, "share of the rows"),
        ({"min_samples_leaf": 2.0}, "share of the rows"),
        ({"min_impurity_decrease": float("nan")}, "a number from 0"),
        ({"criterion": "Gini"}, "one of gini, entropy, squared_error"),
        ({"criterion": "gini", "task": "regression"}, "gini is for classification"),
        ({"features": [1]}, "list of column names"),
        ({"max_bins": 16}, "only to split_method ss"),
        ({"n_jobs": 0}, "cannot be 0"),
    ],
)
def test_bad_options_are_refused(keywords, words):
    with pytest.raises(RainforestError, match=words):
        Options.from_keywords(keywords)


def test_a_set_of_columns_gets_an_order_that_repeats():
    assert Options.from_keywords({"features": set("fedcba")}).features == tuple("abcdef")


def test_options_become_plain_python():
    options = Options.from_keywords(
        {"max_depth": np.int64(3), "ignore": "id", "features": np.array(["a"]), "task": None}
    )
    assert (type(options.max_depth), options.ignore, options.features, options.task) == (int, ("id",), ("a",), "auto")
