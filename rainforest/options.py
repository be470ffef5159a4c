"""Every training option, declared once. The Python call, the command line and the reference page read this."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from rainforest.declaration import Declaration, Kind
from rainforest.errors import OptionError, suggest


def _option(default: Any, kind: Kind, help: str, *choices: str, **limits: Any) -> Any:
    return dataclasses.field(default=default, metadata={"declaration": Declaration(kind, help, choices, **limits)})


DEFAULT_BINS, DEFAULT_TREES, OUT_OF_BAG_ROWS = 255, 100, 200_000
DEFAULT_FOLDS, ROWS_PER_SHARD = 5, 1_000_000
DEFAULT_RATE, DEFAULT_PATIENCE, MOST_LEAVES = 0.1, 20, 1 << 17  # of boosting
DEFAULT_LEAVES = {"boost": 31, "rank": 10}  # McRank's own; on MQ2008 it beats 31
DEFAULT_LEAF_ROWS = {"boost": 5, "rank": 20}
BOOSTERS = ("boost", "rank")
STOPPING_OPTIONS = ("validation", "metric", "early_stopping_rounds")
ONLY_TO_TRAIN = ("checkpoint", "oob_score", "permutation_importance", *STOPPING_OPTIONS)
LEARNERS_OF = {
    **dict.fromkeys(("n_estimators", "max_features"), ("forest", *BOOSTERS)),
    **dict.fromkeys(("bootstrap", "max_samples", "oob_score", "permutation_importance"), ("forest",)),
    **dict.fromkeys(("learning_rate", "subsample", "l2_regularization", *STOPPING_OPTIONS), BOOSTERS),
    **dict.fromkeys(("query", "ordinal"), ("rank",)),
    **dict.fromkeys(("positive_class", "class_weight", "balance"), ("tree", "forest", "boost")),
    "ccp_alpha": ("tree", "forest"),
}
TEXT_OPTIONS = (
    *("encoding", "delimiter", "quote", "decimal", "header", "column_names", "skip_rows"),
    *("missing", "as_text", "as_number"),
)
DATA_OPTIONS = ("where", *TEXT_OPTIONS)
WORK_OPTIONS = ("n_jobs", "memory", "scratch", "progress")
TUNABLE_OPTIONS = (
    *("max_depth", "max_leaf_nodes", "min_samples_split", "min_samples_leaf", "min_impurity_decrease"),
    *("prune", "ccp_alpha", "algorithm", "criterion", "class_weight", "balance"),
    *("learner", "n_estimators", "max_features", "bootstrap", "max_samples"),
    *("learning_rate", "subsample", "l2_regularization", "ordinal"),
)
CLASS_METRICS, NUMBER_METRICS = ("log_loss", "accuracy", "auc", "average_precision", "f1"), ("rmse", "mae", "r2")
METRICS = (*CLASS_METRICS, *NUMBER_METRICS, "ndcg")
LOSSES = ("log_loss", "rmse", "mae")  # of the other metrics, more is better
EXPORT_FORMATS = {  # with the options of each
    "sql": ("table", "keep", "proba", "threshold"),
    "onnx": ("threshold",),
    "dot": ("tree", "max_depth"),
    "json": (),
}
READING_OPTIONS = (*DATA_OPTIONS, *WORK_OPTIONS)


@dataclass(frozen=True)
class Options:
    """The checked options of one training run."""

    learner: str = _option(
        "tree", "choice", "The kind of model. rank boosts to order the rows of each query.", "tree", "forest", *BOOSTERS
    )
    algorithm: str = _option(
        "cart", "choice",
        "cart splits a node in two. id3 and c45 are for classes, and give each category a branch; c45 chooses by gain "
        "ratio.",
        "cart", "id3", "c45",
    )  # fmt: skip
    task: str = _option(
        "auto", "choice",
        "With auto, text, booleans and numbers with two values are classes, and other numbers are regression. "
        "Whole numbers with 3 to 100 values could be either, so they need task or criterion.",
        "auto", "classification", "regression",
    )  # fmt: skip
    positive_class: Any = _option(None, "label", "Of two classes. Default: the later in sorted order.")
    features: tuple[str, ...] | None = _option(None, "columns", "The columns to learn from. Default: all usable ones.")
    ignore: tuple[str, ...] | None = _option(None, "columns", "Columns to leave out.")
    categorical: tuple[str, ...] | None = _option(
        None, "columns", "Columns whose values are categories with no order. Text always is."
    )
    weight: str | None = _option(None, "column", "A column of row weights. A row of weight 0 is skipped.")
    query: str | None = _option(None, "column", "For rank: the column that tells which query a row answers.")
    class_weight: Any = _option(
        None, "weights", "Multiplies the weights of rows. balanced gives each class the same total."
    )
    balance: str | None = _option(
        None, "choice",
        "under keeps about as many rows of each class as the rarest has. over weighs each class up to the commonest.",
        "under", "over",
    )  # fmt: skip
    criterion: str | None = _option(
        None, "choice",
        "The impurity to reduce. Default: gini for classes, entropy for id3 and c45, squared_error for numbers.",
        "gini", "entropy", "squared_error",
    )  # fmt: skip
    split_method: str | None = _option(
        None, "choice",
        "spies, sse and avc are exact and give the same tree. ss splits only at the edges of max_bins intervals. "
        "Default: spies, and ss for boosting.",
        "spies", "sse", "avc", "ss",
    )  # fmt: skip
    max_bins: int | None = _option(
        None, "integer", f"For ss: the most intervals of a column. Default: {DEFAULT_BINS}.", least=2, most=16384
    )
    binning: str | None = _option(
        None, "choice", "For ss: intervals of equal population, or else of equal length. Default: quantile.",
        "quantile", "mcrank",
    )  # fmt: skip
    max_depth: int | None = _option(None, "integer", "The most splits from root to leaf. Default: no limit.", least=1)
    max_leaf_nodes: int | None = _option(
        None, "integer",
        "The most leaves: the leaf of greatest gain is split first. "
        f"Default: no limit, but with no max_depth {DEFAULT_LEAVES['boost']} for boost and {DEFAULT_LEAVES['rank']} "
        "for rank.",
        least=2,
    )  # fmt: skip
    min_samples_split: float = _option(2, "rows", "The fewest rows in a node that is split.", least=2)
    min_samples_leaf: float | None = _option(
        None, "rows",
        f"The fewest rows in a leaf. Default: 1, and 2 for c45. For boost {DEFAULT_LEAF_ROWS['boost']} and for rank "
        f"{DEFAULT_LEAF_ROWS['rank']}, or a twentieth of the rows if that is less.",
        least=1,
    )  # fmt: skip
    min_impurity_decrease: float = _option(
        0.0, "number", "The least decrease of impurity, times the node's share of all weight, that earns a split."
    )
    prune: str = _option(
        "auto", "choice",
        "auto is mdl with two safeguards; but cost_complexity with ccp_alpha, pessimistic for c45, and none for id3 or "
        "with max_leaf_nodes. For a forest or boosting, it only discounts columns of many categories.",
        "auto", "none", "mdl", "pessimistic", "cost_complexity",
    )  # fmt: skip
    ccp_alpha: float | None = _option(None, "number", "For cost_complexity: the cost of a leaf. Default: 0.")
    n_estimators: int | None = _option(
        None, "integer", f"The trees of a forest, or the rounds of boosting. Default: {DEFAULT_TREES}.",
        least=1, most=100_000,
    )  # fmt: skip
    max_features: Any = _option(
        None, "portion",
        "How many columns each node draws to split on; for a forest, all is plain bagging. Default: sqrt for a forest "
        "of classes, and else all.",
        "sqrt", "log2", "all", least=1,
    )  # fmt: skip
    bootstrap: bool | None = _option(
        None, "flag", "Whether each tree of a forest draws its rows with replacement. Default: it does."
    )
    max_samples: float | None = _option(
        None, "rows", "How many rows each tree of a forest draws, on average. Default: as many as there are.", least=1
    )
    oob_score: bool | None = _option(
        None, "flag",
        "Score a forest on each row, by the trees that did not draw it. "
        f"Default: on up to about {OUT_OF_BAG_ROWS:,} rows.",
        decides_model=False,
    )  # fmt: skip
    permutation_importance: bool | None = _option(
        None, "flag", "Also find how much of that score is lost when each column is permuted.", decides_model=False
    )
    learning_rate: float | None = _option(
        None, "share", f"The share of each boosted tree's step that is taken. Default: {DEFAULT_RATE}."
    )
    subsample: float | None = _option(None, "share", "The share of the rows that each boosted tree draws. Default: 1.")
    l2_regularization: float | None = _option(
        None, "number", "Draws boosted leaves towards 0. Default: the geometric mean of the weights, or else 1.",
        most=1e30,
    )  # fmt: skip
    ordinal: bool | None = _option(
        None, "flag", "For rank: learn whether a row is above each grade, in place of which grade it has."
    )
    validation: Any = _option(
        None,
        "holdout",
        "Other data, or a share of the rows, on which to judge each round of boosting and keep the best.",
    )
    metric: str | None = _option(
        None, "choice", "What is best, on the validation rows. Default: log_loss, rmse or ndcg.", *METRICS
    )
    early_stopping_rounds: int | None = _option(
        None, "integer", f"Stop after so many rounds that are no better on validation. Default: {DEFAULT_PATIENCE}.",
        least=1,
    )  # fmt: skip
    random_state: int = _option(
        0, "integer", "The seed of folds, of draws of rows and columns, and of the bins of ss.", most=2**62 - 1
    )

    where: tuple[str, ...] | None = _option(
        None, "texts", 'Read only the rows that pass all these conditions, such as "month <= 10".', decides_model=False
    )
    encoding: str | None = _option(None, "encoding", "Of text files. Default: UTF-8.", decides_model=False)
    delimiter: str | None = _option(
        None, "delimiter", "What separates the cells of text. Default: judged from each file.", decides_model=False
    )
    quote: str | None = _option(
        None, "choice", "What encloses a cell of text. Default: a double quote.", '"', "'", "none", decides_model=False
    )
    decimal: str | None = _option(
        None, "choice", "The decimal mark in text. Default: judged from each column. A model remembers it.", ".", ","
    )
    header: bool | None = _option(
        None, "flag", "Whether text starts with a row of names. Default: judged from each file.", decides_model=False
    )
    column_names: tuple[str, ...] | None = _option(
        None, "names", "Names for all the columns of text, with commas between, in place of any header.",
        decides_model=False,
    )  # fmt: skip
    skip_rows: int | None = _option(
        None, "integer", "The lines above the table in a text file. Default: its titles.", decides_model=False
    )
    missing: tuple[str, ...] | None = _option(
        None, "texts", "A cell of text that is missing in any column, such as -999. A model remembers it."
    )
    as_text: tuple[str, ...] | None = _option(
        None, "columns", "Columns of text files or folder names to read as text.", decides_model=False
    )
    as_number: tuple[str, ...] | None = _option(
        None, "columns",
        "Columns of text to read as numbers, with no regard to leading zeros, currency signs or percent signs. "
        "A model remembers them.",
    )  # fmt: skip

    n_jobs: int = _option(
        -1, "integer", "Workers: -1 is every core that the process may use and memory can feed, -2 all but one.",
        least=-4096, most=4096, decides_model=False,
    )  # fmt: skip
    backend: str = _option("threads", "choice", "What the workers are.", "threads", "processes", decides_model=False)
    scheduler: Any = _option(
        None, "scheduler", "Train on the Dask cluster whose scheduler has this address.", decides_model=False
    )
    memory: int | None = _option(
        None, "size",
        "The most resident memory of all the job's processes on a machine, such as 512MiB or 2GB. "
        "Default: what the process holds, and half of what is free within a container's limit.",
        decides_model=False,
    )  # fmt: skip
    scratch: str | None = _option(
        None, "folder", "Where to spill what does not fit in memory. Default: the temporary folder.",
        decides_model=False,
    )  # fmt: skip
    checkpoint: str | None = _option(
        None, "folder", "Where to save progress. The same command, run again, goes on from it; success clears it.",
        decides_model=False,
    )  # fmt: skip
    progress: bool = _option(True, "flag", "Report on long work, on standard error.", decides_model=False)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any], known: Collection[str] = ()) -> Options:
        """Check a user's keywords. None stands for the default."""
        known = known or DECLARATIONS
        for name in keywords.keys() - known:
            raise OptionError(f"There is no option {name!r}. {suggest(name, known)}")
        given = {name: value for name, value in keywords.items() if value is not None}
        return cls(**{name: DECLARATIONS[name].check(name, value) for name, value in given.items()})

    def __post_init__(self) -> None:
        if self.n_jobs == 0:
            raise OptionError("n_jobs cannot be 0. Give a number of workers, or -1 for every core.")
        if self.scheduler is not None and self.backend != "threads":
            raise OptionError(f"backend {self.backend} is for one machine, and scheduler for a cluster. Drop one.")
        for name in self._given("max_bins", "binning") if self.method != "ss" else ():
            raise OptionError(f"{name} applies only to split_method ss; {self.method} is exact. Drop one.")
        if self.delimiter is not None and self.delimiter == self.quote:
            raise OptionError("delimiter and quote must differ. Change one.")
        if any("\ud800" <= letter <= "\udfff" for mark in self.missing or () for letter in mark):
            raise OptionError("missing is not valid text. Type it in the terminal's own encoding.")
        for name in set(self.as_text or ()) & set(self.as_number or ()):
            raise OptionError(f"Column {name!r} is given both as as_text and as as_number. Keep one of the two.")
        if self.ccp_alpha and self.prune not in ("auto", "cost_complexity"):
            raise OptionError(f"ccp_alpha applies only to prune cost_complexity, not {self.prune}. Drop one.")
        if self.class_weight == "balanced" and self.balance is not None:
            raise OptionError("class_weight balanced and balance would each balance the classes. Keep one.")
        if self.algorithm != "cart" and self.criterion not in (None, "entropy"):
            raise OptionError(f"algorithm {self.algorithm} uses entropy, not criterion {self.criterion}. Drop one.")
        self._check_learner()
        if self.task not in ("auto", self.stated_task):
            cause = f"criterion {self.criterion}" if self.algorithm == "cart" else f"algorithm {self.algorithm}"
            raise OptionError(f"{cause} is for {self.stated_task}, not {self.task}. Change one.")

    def _check_learner(self) -> None:
        for name in self._given(*LEARNERS_OF):
            if self.learner not in LEARNERS_OF[name]:
                raise OptionError(
                    f"{name} does not apply to learner {self.learner}. "
                    f"Drop it, or set learner (--learner) to {' or '.join(LEARNERS_OF[name])}."
                )
        if self.learner != "tree" and self.algorithm != "cart":
            raise OptionError(f"Learner {self.learner} has cart trees, not {self.algorithm}. Drop algorithm.")
        if self.is_boosted:
            self._check_boosting()
        if self.permutation_importance and self.oob_score is False:
            raise OptionError("permutation_importance needs the oob_score. Drop one.")
        if (self.oob_score or self.permutation_importance) and not self.leaves_rows_out:
            raise OptionError(
                "An out-of-bag score needs trees that leave out rows of every class. Set bootstrap or max_samples."
            )

    def _check_boosting(self) -> None:
        if self.learner == "rank" and self.query is None:
            raise OptionError("Learner rank needs to know each row's query. Name the column in query (--query).")
        if self.learner == "rank" and (self.task != "auto" or self.criterion is not None):
            raise OptionError("Learner rank has a task and a criterion of its own. Drop those.")
        if self.criterion not in (None, "squared_error"):
            raise OptionError(f"Boosting splits by its loss, not by criterion {self.criterion}. Drop it, or set task.")
        if self.prune not in ("auto", "none"):
            raise OptionError(f"Boosted trees are not pruned. Drop prune {self.prune}, and limit max_leaf_nodes.")
        if (self.max_leaf_nodes or 0) > MOST_LEAVES:
            raise OptionError(f"A boosted tree has at most {MOST_LEAVES:,} leaves. Lower max_leaf_nodes.")
        for name in self._given(*STOPPING_OPTIONS) if self.validation is None else ():
            raise OptionError(f"{name} needs rows to judge by. Set validation (--validation) to data, or to a share.")

    def _given(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) is not None]

    @property
    def is_boosted(self) -> bool:
        return self.learner in BOOSTERS

    @property
    def method(self) -> str:
        return self.split_method or ("ss" if self.is_boosted else "spies")

    @property
    def leaves_rows_out(self) -> bool:
        """Whether each tree of a forest does, of every class."""
        takes_all = self.max_samples is None or (isinstance(self.max_samples, float) and self.max_samples == 1)
        return self.bootstrap is not False or not takes_all

    @property
    def stated_task(self) -> str:
        """The task as far as the options settle it; else "auto"."""
        if self.learner == "rank":
            return "classification"  # of grades
        if self.criterion is None and self.algorithm == "cart":
            return self.task
        return "regression" if self.criterion == "squared_error" else "classification"

    def for_other_data(self) -> dict[str, Any]:
        """How to read data for validation. `where` is not for that."""
        return {name: getattr(self, name) for name in (*TEXT_OPTIONS, *WORK_OPTIONS)}

    def of_model(self) -> dict[str, Any]:
        """The options that decide the model, as JSON holds them."""
        values = {name: getattr(self, name) for name, declared in DECLARATIONS.items() if declared.decides_model}
        if not isinstance(self.validation, float | None):
            values["validation"] = "data"
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


DECLARATIONS: dict[str, Declaration] = {
    field.name: field.metadata["declaration"] for field in dataclasses.fields(Options)
}
