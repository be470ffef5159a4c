"""Cross-validation and grid search. The data is read and encoded once, and every tree grows from the same blocks."""

import itertools
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, Unpack

from rainforest.data.dataset import Dataset
from rainforest.data.folds import MAX_FOLDS, Folds
from rainforest.data.opening import Listing
from rainforest.declaration import checked
from rainforest.errors import OptionError, suggest
from rainforest.grow.draw import Draw
from rainforest.grow.journal import Journal
from rainforest.keywords import JudgingOptions
from rainforest.learners.boosting import BoostLearner
from rainforest.learners.forest import ForestLearner
from rainforest.learners.rehearsal import kits_for
from rainforest.learners.results import CrossValidation, Tuning
from rainforest.learners.run import Loaded, Run
from rainforest.learners.settling import choose_metric, settled
from rainforest.learners.setup import set_up
from rainforest.learners.training import Training, train
from rainforest.learners.tree import Fit
from rainforest.learners.trial import evaluate_fold
from rainforest.learners.validation import open_validation
from rainforest.model.evaluation import Evaluation
from rainforest.model.file import ModelFile
from rainforest.model.model import Model
from rainforest.model.tree import UsedLevels
from rainforest.options import DECLARATIONS, DEFAULT_FOLDS, ONLY_TO_TRAIN, TUNABLE_OPTIONS, Options
from rainforest.runtime.progress import Progress
from rainforest.runtime.scratch import Scratch
from rainforest.runtime.store import Store
from rainforest.runtime.team import Team

MAX_SETTINGS = 10_000


def cross_validate(
    data: Any, target: str, folds: int | None = None, **options: Unpack[JudgingOptions]
) -> CrossValidation:
    """How well the model of these options does on rows that it has not seen.

    Those are each of 5 random `folds` in turn, or the rows with each value of `fold_column`, or `validation`: other
    data, or a share of the rows.
    """
    for name in [*options.keys() & {"grid", "refit"}, *["metric"] * (options.get("metric") is not None)]:
        raise OptionError(f"{name} applies only to tune. Drop it.")
    return tune(data, target, {}, folds, refit=False, **options).results[0][1]


def tune(
    data: Any,
    target: str,
    grid: Mapping[str, Sequence[Any]],
    folds: int | None = None,
    refit: bool = True,
    **keywords: Unpack[JudgingOptions],
) -> Tuning:
    """Cross-validate each combination in `grid`, such as {"max_depth": [4, 8]}, and find the best by `metric`.

    With `refit`, the result's `model` is trained on all of `data` with the best.
    """
    options: dict[str, Any] = dict(keywords)
    metric, fold_column, validation = (options.pop(name, None) for name in ("metric", "fold_column", "validation"))
    if metric is not None:
        DECLARATIONS["metric"].check("metric", metric)
    for name in (own for own in ONLY_TO_TRAIN if options.get(own) is not None):
        raise OptionError(f"{name} applies only to train. Drop it.")
    combinations = _combinations(grid, options)
    settings = [Options.from_keywords(options | own) for own in combinations]
    if len({own.method == "ss" for own in settings}) > 1:
        raise OptionError(
            "The data is binned for all of the grid or for none. Set split_method, or tune boosting apart."
        )
    if len({own.stated_task for own in settings} - {"auto"}) > 1:
        raise OptionError("The grid has settings for both classes and regression. Keep those of one.")
    held_out = _held_out(folds, fold_column, validation)
    run = Run(Listing(data), target, sorted(settings, key=lambda own: own.stated_task == "auto"), held_out)
    if held_out is None:
        _try_opening(validation, run)
    with closing(Scratch(settings[0].scratch)) as scratch:
        search = _Search(run, combinations, settings, metric, scratch, refit)
        result = run.finish(search, kits_for(settings, train))
        return result or search.on_other_data(validation)


def _combinations(grid: Mapping[str, Sequence[Any]], options: dict[str, Any]) -> list[dict[str, Any]]:
    if not isinstance(grid, Mapping):
        raise OptionError('grid must map options to lists of values, such as {"max_depth": [4, 8]}.')
    size = 1
    for name, values in grid.items():
        if name not in TUNABLE_OPTIONS:
            why = "cannot be tuned, as the data is read only once" if name in DECLARATIONS else "is no option"
            raise OptionError(f"{name!r} in the grid {why}. {suggest(str(name), TUNABLE_OPTIONS)}")
        if options.get(name) is not None:
            raise OptionError(f"{name} is given both in the grid and by itself. Keep one of the two.")
        is_list = (
            hasattr(values, "__len__") and getattr(values, "ndim", 1) == 1 and not isinstance(values, str | Mapping)
        )
        if not is_list or len(values) == 0:
            raise OptionError(f"The grid needs a list of values for {name}.")
        if (size := size * len(values)) > MAX_SETTINGS:
            raise OptionError(f"The grid has over {MAX_SETTINGS:,} combinations, the limit. Try fewer.")

    def plain(name: str, value: Any) -> Any:
        return None if value is None else DECLARATIONS[name].check(name, value)

    values = [[plain(name, value) for value in own] for name, own in grid.items()]
    return [dict(zip(grid, own, strict=True)) for own in itertools.product(*values)]


def _held_out(folds: int | None, fold_column: str | None, validation: Any) -> Folds | None:
    """None if other data is."""
    if fold_column is not None and validation is not None:
        raise OptionError("fold_column and validation each say which rows to hold out. Keep one.")
    if fold_column is None and validation is None:
        return Folds(checked("folds", DEFAULT_FOLDS if folds is None else folds, "integer", least=2, most=MAX_FOLDS))
    if folds is not None:
        raise OptionError("folds is for random folds, not beside fold_column or validation. Drop one.")
    if fold_column is not None:
        return Folds(column=checked("fold_column", fold_column, "column"))
    if not isinstance(validation, numbers.Real):
        return None
    if not 0 < float(validation) < 1:
        raise OptionError(f"validation must be data, or a share of the rows between 0 and 1, not {validation}.")
    return Folds(share=float(validation))


def _try_opening(validation: Any, run: Run) -> None:
    """So that most mistakes show before the work. Text may turn out to be an identifier, which no model needs."""
    needed = [own for own in run.roles.features if not own.categorical] or [run.roles.target]
    open_validation(validation, replace(run.roles, features=needed), replace(run.options, weight=None))


class _Search:
    """The work of fitting each setting for each fold, and then the best for all rows."""

    def __init__(
        self,
        run: Run,
        combinations: list[dict[str, Any]],
        settings: list[Options],
        metric: str | None,
        scratch: Scratch,
        refit: bool,
    ) -> None:
        self._run, self._combinations, self._settings, self._metric = run, combinations, settings, metric
        self._scratch, self._refit = scratch, refit
        self._scores: dict[tuple[int, int], Evaluation] = {}  # by setting and fold
        self._models: dict[int, Callable[[], ModelFile]] = {}  # by setting, if they are for other data
        self._training: Training | None = None

    @property
    def reached(self) -> tuple[int, ...]:
        return len(self._scores) + len(self._models), *(self._training.reached if self._training else ())

    def recover(self) -> None:
        if self._training is not None:
            self._training.recover()

    def do(self, loaded: Loaded) -> Tuning | None:
        """None if the models are for other data."""
        dataset, progress = loaded.dataset, self._run.progress
        metric = self._metric = choose_metric(self._metric, self._settings[0], dataset.target)
        settings = [settled(own, dataset.target) for own in self._settings]
        jobs = list(itertools.product(range(len(dataset.folds)) or [None], _families(settings)))
        with progress.phase("fit", len(jobs)):
            for fold, family in jobs:
                if (family[-1], fold) not in self._scores and family[-1] not in self._models:
                    self._fit(loaded, fold, {number: settings[number] for number in family})
                progress.advance(1)
        self._run.source.check()
        if self._models:
            return None
        by_setting = (
            [self._scores[number, fold] for fold in range(len(dataset.folds))] for number in range(len(settings))
        )
        result = self._result(metric, [dict(zip(dataset.folds, own, strict=True)) for own in by_setting])
        if not self._refit:
            return result
        self._training = self._training or Training(self._run, self._settings[result.best], self._scratch)
        return replace(result, model=self._training.do(loaded))

    def on_other_data(self, validation: Any) -> Tuning:
        """Once the workers have given their memory back."""

        def model(number: int) -> Model:
            return Model(self._models[number](), stats={})

        reading = self._run.options.for_other_data()
        scores = [{"validation": model(at).evaluate(validation, **reading)} for at in range(len(self._settings))]
        result = self._result(self._metric or "", scores)
        return replace(result, model=model(result.best)) if self._refit else result

    def _fit(self, loaded: Loaded, fold: int | None, family: dict[int, Options]) -> None:
        team, _, dataset = loaded
        for number, (file, used) in zip(family, _models(dataset, fold, list(family.values()), team), strict=True):
            if fold is None:
                self._models[number] = file.put_away(self._scratch.folder() / f"model-{number}")
            else:
                self._scores[number, fold] = evaluate_fold(file, used, dataset, fold, team)

    def _result(self, metric: str, scores: list[dict[str, Evaluation]]) -> Tuning:
        return Tuning(metric, list(zip(self._combinations, map(CrossValidation, scores), strict=True)))


def _models(
    dataset: Dataset, fold: int | None, family: list[Options], team: Team
) -> Iterator[tuple[ModelFile, UsedLevels | None]]:
    largest = _largest(family)
    setup = set_up(dataset, largest, Draw(fold, shared=True), team)
    if largest.learner == "forest":
        yield from itertools.repeat((ForestLearner(Progress(False)).grow(setup, family[0], team), None), len(family))
        return
    with closing(Scratch(largest.scratch)) as scratch:
        if largest.is_boosted:
            file, used, _ = BoostLearner(Progress(False), None, scratch).fit(setup, family[0], team)
            yield from itertools.repeat((file, used), len(family))
            return
        fit = Fit(setup, team, Journal(Store(scratch.folder, team.allotment.results)), Progress(False))
        fit.grow()
        yield from map(fit.model, family)


def _families(settings: list[Options]) -> Iterator[list[int]]:
    """The numbers of settings whose trees can all be cut from one."""

    def kin(number: int) -> str:
        own = settings[number]
        can_be_cut = own.learner == "tree" and not own.max_leaf_nodes
        return repr((replace(own, max_depth=None, ccp_alpha=None) if can_be_cut else own).of_model())

    return (list(family) for _, family in itertools.groupby(sorted(range(len(settings)), key=kin), kin))


def _largest(family: list[Options]) -> Options:
    depths = [own.max_depth for own in family]
    deepest = None if None in depths else max(filter(None, depths))
    return replace(family[0], max_depth=deepest, ccp_alpha=min(own.ccp_alpha or 0 for own in family) or None)
