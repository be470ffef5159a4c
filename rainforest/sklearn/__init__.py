"""scikit-learn estimators. They take arrays, sparse matrices and data frames, and train as `rainforest.train` does."""

try:
    from rainforest.sklearn.estimators import (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        GradientBoostingClassifier,
        GradientBoostingRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
except ImportError as error:
    error.add_note("rainforest.sklearn needs scikit-learn 1.6 or later. In the clone, run: pip install '.[sklearn]'")
    raise

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
