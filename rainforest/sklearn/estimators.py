"""The estimators and their parameters. scikit-learn reads those from the constructors that `dataclass` writes."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from rainforest.declaration import checked
from rainforest.errors import OptionError
from rainforest.options import DECLARATIONS, DEFAULT_RATE, DEFAULT_TREES
from rainforest.runtime.arrays import Array
from rainforest.sklearn.base import Classifier, Estimator, Regressor


@dataclass(eq=False, repr=False)
class _Tree(Estimator):
    _: KW_ONLY
    criterion: str | None = None
    ccp_alpha: float | None = None

    _learner = "tree"

    def apply(self, X: Any) -> Array:
        """The `node` of the leaf that each row reaches."""
        return super().apply(X)[:, 0]


@dataclass(eq=False, repr=False)
class _Forest(Estimator):
    n_estimators: int = DEFAULT_TREES
    _: KW_ONLY
    criterion: str | None = None
    ccp_alpha: float | None = None
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: bool = False

    _learner = "forest"

    @property
    def oob_score_(self) -> float:
        """The accuracy or R2 of each training row's prediction by the trees that did not draw it."""
        if not self.oob_score:
            raise AttributeError("oob_score_ needs oob_score=True.")
        return self.model_.stats["oob_score"]


@dataclass(eq=False, repr=False)
class _Boosting(Estimator):
    _: KW_ONLY
    n_estimators: int = DEFAULT_TREES
    learning_rate: float = DEFAULT_RATE
    subsample: float | None = None
    max_features: str | float | None = None
    l2_regularization: float | None = None
    n_iter_no_change: int | None = None
    validation_fraction: float = 0.1
    metric: str | None = None

    _learner = "boost"

    def _options(self, X: Any) -> dict[str, Any]:
        options = super()._options(X)
        patience, share = options.pop("n_iter_no_change"), options.pop("validation_fraction")
        if patience is None and self.metric is not None:
            raise OptionError("metric is for early stopping. Set n_iter_no_change, or drop it.")
        if patience is None:
            return options
        return options | {
            "early_stopping_rounds": DECLARATIONS["early_stopping_rounds"].check("n_iter_no_change", patience),
            "validation": checked("validation_fraction", share, "share"),
        }

    def _fitted(self, y: Array) -> None:
        super()._fitted(y)
        self.n_estimators_ = self.model_.stats["best_iteration"]


@dataclass(eq=False, repr=False)
class DecisionTreeClassifier(_Tree, Classifier):
    """An exact tree of classes. It is pruned by default; `prune="none"` grows it as scikit-learn does."""

    _: KW_ONLY
    algorithm: str = "cart"


@dataclass(eq=False, repr=False)
class DecisionTreeRegressor(_Tree, Regressor):
    """An exact tree of numbers. It is pruned by default; `prune="none"` grows it as scikit-learn does."""


@dataclass(eq=False, repr=False)
class RandomForestClassifier(_Forest, Classifier):
    """A forest of exact trees of classes."""

    _: KW_ONLY
    max_features: str | float | None = "sqrt"


@dataclass(eq=False, repr=False)
class RandomForestRegressor(_Forest, Regressor):
    """A forest of exact trees of numbers."""

    _: KW_ONLY
    max_features: str | float | None = 1.0


@dataclass(eq=False, repr=False)
class GradientBoostingClassifier(_Boosting, Classifier):
    """Boosted trees that minimise log loss. With `n_iter_no_change`, it stops early on `validation_fraction`."""


@dataclass(eq=False, repr=False)
class GradientBoostingRegressor(_Boosting, Regressor):
    """Boosted trees that minimise squared error. With `n_iter_no_change`, it stops early on `validation_fraction`."""
