"""From scikit-learn's calls to ours. Its inputs are matched by position, and ours by name."""

import functools
import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import assert_all_finite, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from rainforest.data.sources.matrix import Matrix
from rainforest.data.sources.tables import columns_of
from rainforest.data.sources.wanted import check_names
from rainforest.errors import DataError, OptionError
from rainforest.learners.training import train
from rainforest.model.explanation import Explanation
from rainforest.options import WORK_OPTIONS
from rainforest.runtime.arrays import Array

CHECKED_LABELS = 1000  # of a type that cannot hide a continuous target; to check all takes a sort


@dataclass(eq=False, repr=False)
class Estimator(BaseEstimator):
    """A parameter that is None has the default of `rainforest.train`."""

    _: KW_ONLY
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float | None = None
    min_impurity_decrease: float = 0.0
    categorical_features: Any = None
    prune: str = "auto"
    split_method: str | None = None
    max_bins: int | None = None
    binning: str | None = None
    random_state: Any = 0
    n_jobs: int | None = -1
    backend: str = "threads"
    scheduler: Any = None
    memory: str | int | None = None
    scratch: str | None = None
    checkpoint: str | None = None
    verbose: int = 0

    _learner: ClassVar[str]
    _task: ClassVar[str]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        target_name, y = getattr(y, "name", None), self._check_target(column_or_1d(y, warn=True))
        X = self._check_rows(X, reset=True)
        check_consistent_length(X, y)
        target = self._unused(target_name if isinstance(target_name, str) and target_name else "y", "weight")
        beside, options = {target: y}, self._options(X)
        if sample_weight is not None:
            options["weight"] = self._unused("weight", target)
            beside[options["weight"]] = _check_weights(sample_weight, len(y))
        self.model_ = train(self._data(X, beside), target, **options)
        self._fitted(y)
        return self

    def apply(self, X: Any) -> Array:
        """Rows x trees: the `node` of the leaf that each row reaches."""
        return self._ask("apply", X)

    def explain(self, X: Any) -> Explanation:
        """SHAP values, as `Model.explain` gives them."""
        return self._ask("explain", X)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain."""
        check_is_fitted(self)
        shares = self.model_.importances()
        return np.array([shares.get(name, 0.0) for name in self._names])

    def _ask(self, method: str, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)  # for its error
        work = {name: own for name in WORK_OPTIONS if (own := getattr(self, name, bool(self.verbose))) is not None}
        return getattr(self.model_, method)(self._data(self._check_rows(X, reset=False), {}), **work)

    def _options(self, X: Any) -> dict[str, Any]:
        options = self.get_params(deep=False) | {"learner": self._learner, "task": self._task, "features": self._names}
        options["progress"] = bool(options.pop("verbose"))
        if not isinstance(self.random_state, numbers.Integral):
            options["random_state"] = check_random_state(self.random_state).randint(2**31)
        if options.get("criterion") == "log_loss":
            options["criterion"] = "entropy"
        if options.get("max_features", "all") is None:
            options["max_features"] = "all"
        if isinstance(weights := options.get("class_weight"), str) and weights == "balanced_subsample":
            options["class_weight"] = "balanced"
        if isinstance(categorical := options.pop("categorical_features"), str) and categorical == "from_dtype":
            categorical = [str(dtype) == "category" for dtype in getattr(X, "dtypes", ())] or None
        if categorical is not None:
            options["categorical"] = self._chosen(np.atleast_1d(categorical))
        return options

    def _chosen(self, columns: Array) -> list[str]:
        """The names of columns that are given by name, by position or by a mask."""
        try:
            return (np.array(self._names)[columns] if columns.dtype.kind in "iub" else columns).tolist()
        except IndexError as error:
            raise OptionError(f"categorical_features does not fit the columns of X: {error}.") from None

    @property
    def _names(self) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return self.feature_names_in_.tolist()
        return _numbered(self.n_features_in_)

    def _unused(self, name: str, other: str) -> str:
        while name in (*self._names, other):
            name += "_"
        return name

    def _check_rows(self, X: Any, reset: bool) -> Any:
        """A data frame keeps its columns' own types."""
        if not reset and self._is_as_fitted(X):
            return X
        if not _is_frame(X):
            return validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            check_names(self._names, "X")
        return X

    def _is_as_fitted(self, X: Any) -> bool:
        """Whether scikit-learn's checks, which take longer than predicting a row, would have nothing to say."""
        is_plain = type(X) is np.ndarray and X.dtype.kind == "f" and X.shape[1:] == (self.n_features_in_,)
        return is_plain and len(X) > 0 and not hasattr(self, "feature_names_in_")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _data(self, X: Any, beside: dict[str, Any]) -> Any:
        if not _is_frame(X):
            return Matrix(X, self._names, beside)
        return {name: values for name, (_, values) in zip(self._names, columns_of(X)[0], strict=False)} | beside

    def _check_target(self, y: Array) -> Array:
        assert_all_finite(y, input_name="y")
        return y

    def _fitted(self, y: Array) -> None:
        """Set the attributes that tell of the new model."""


@dataclass(eq=False, repr=False)
class Classifier(ClassifierMixin, Estimator):
    _: KW_ONLY
    class_weight: Any = None
    balance: str | None = None

    _task = "classification"

    def predict(self, X: Any) -> Array:
        return self._ask("predict", X).astype(self.classes_.dtype, copy=False)

    def predict_proba(self, X: Any) -> Array:
        """Rows x classes, in the order of `classes_`."""
        learned = self._ask("predict_proba", X)
        if learned.shape[1] == self.n_classes_:
            return learned
        chances = np.zeros((len(learned), self.n_classes_))
        chances[:, self.classes_.searchsorted(np.asarray(self.model_.classes))] = learned
        return chances

    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _check_target(self, y: Array) -> Array:
        if super()._check_target(y).dtype == object and any(label is None for label in y):
            raise DataError("y has missing labels. Drop those rows.")
        check_classification_targets(y if y.dtype.kind == "f" else y[:CHECKED_LABELS])
        return y

    def _fitted(self, y: Array) -> None:
        super()._fitted(y)
        may_lack_some = self.model_.stats["rows_skipped"]  # whose rows all weigh 0
        self.classes_ = np.unique(y) if may_lack_some else np.asarray(self.model_.classes, y.dtype)
        self.n_classes_ = len(self.classes_)


@dataclass(eq=False, repr=False)
class Regressor(RegressorMixin, Estimator):
    _task = "regression"

    def predict(self, X: Any) -> Array:
        return self._ask("predict", X)

    def _check_target(self, y: Array) -> Array:
        return super()._check_target(y if y.dtype.kind in "iufb" else y.astype(float))


@functools.lru_cache(maxsize=8)
def _numbered(columns: int) -> list[str]:
    return [f"x{place}" for place in range(columns)]


def _is_frame(X: Any) -> bool:
    return hasattr(X, "shape") and hasattr(X, "columns")


def _check_weights(weights: Any, rows: int) -> Array:
    given = np.full(rows, weights) if isinstance(weights, numbers.Number) else weights
    weights = check_array(given, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        raise DataError(f"sample_weight has the shape {weights.shape}. Give one weight for each of the {rows:,} rows.")
    if not weights.any():
        raise DataError("Every sample_weight is zero. Give some row a weight.")
    return weights
