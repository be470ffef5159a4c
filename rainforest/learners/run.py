"""One call that learns from data, which may take more than one team. Blocks are only a cache, so each loads them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from rainforest.data.dataset import Dataset, encode_dataset
from rainforest.data.folds import Folds
from rainforest.data.opening import Listing, open_source
from rainforest.data.outline import Outline, outline_dataset
from rainforest.data.roles import assign_roles, wanted_for_training
from rainforest.errors import WorkerError
from rainforest.learners import needs, summary
from rainforest.learners.settling import settled
from rainforest.learners.validation import open_validation
from rainforest.options import Options
from rainforest.runtime.hiring import open_team
from rainforest.runtime.jit import announcing_compilation
from rainforest.runtime.kits import Kits
from rainforest.runtime.progress import Progress
from rainforest.runtime.store import MOST_LOSSES, Lost
from rainforest.runtime.team import Outgrown, Team


class Loaded(NamedTuple):
    team: Team
    outline: Outline
    dataset: Dataset


class Work[Result](Protocol):
    """It keeps what it has learned when a team is lost."""

    @property
    def reached(self) -> tuple[int, ...]: ...

    def do(self, loaded: Loaded) -> Result: ...

    def recover(self) -> None: ...


class Run:
    def __init__(self, data: Listing, target: str, settings: Sequence[Options], folds: Folds | None = None) -> None:
        """The settings are those of all the trees to grow. They must agree on how the data is read."""
        self.options, self.progress, self.restarts = settings[0], Progress(settings[0].progress), 0
        self._settings, self._folds, self._has_spoken = settings, folds, False
        fold_column = None if folds is None else folds.column
        wanted = wanted_for_training(target, self.options, fold_column)
        self.source = open_source(data, wanted, self.options, self.progress)
        self.roles = assign_roles(self.source, target, self.options, fold_column)
        has_other_data = not isinstance(self.options.validation, float | None)
        self.validation = open_validation(self.options.validation, self.roles, self.options) if has_other_data else None

    def finish[Result](self, work: Work[Result], kits: Kits) -> Result:
        need = needs.before_reading(self.source, self.roles, self.options)
        if self.validation is not None:
            need = replace(need, reading=max(need.reading, self.validation.source.reader_bytes(self.validation.names)))
        losses, furthest = 0, work.reached
        while True:
            try:
                with announcing_compilation(self.progress.say_once), open_team(self.options, need, kits) as team:
                    return work.do(self._load(team))
            except Outgrown as outgrown:
                need = needs.greater(need, outgrown.need)
                self.progress.say("The data needs more of the budget than was set aside. Reading it again.")
            except Lost:
                losses, furthest = 1 if work.reached > furthest else losses + 1, max(work.reached, furthest)
                if losses > MOST_LOSSES:
                    raise WorkerError(
                        "Workers, or their scratch files, keep being lost. See that they stay up and can reach each "
                        "other."
                    ) from None
                work.recover()
                self.restarts += 1
                self.progress.say("Lost a worker's blocks. Reading the data again, to go on from where it was.")

    def _load(self, team: Team) -> Loaded:
        source, roles, options = self.source, self.roles, self.options
        team.require_files(source.files)
        team.require_space(*needs.scratch_before_reading(source, roles))
        outline = outline_dataset(source, roles, options, team, self.progress)
        for own in self._settings:
            team.require_memory(needs.after_reading(outline, settled(own, outline.target)))
        team.require_space(*[max(needs.scratch_after_reading(outline, own) for own in self._settings)] * 2)
        if not self._has_spoken:
            self.progress.say(*summary.understood(outline, options), *source.notes)
            self._has_spoken = True
        numbered = any(own.learner == "forest" or own.balance == "under" or own.subsample for own in self._settings)
        return Loaded(team, outline, encode_dataset(outline, options, team, self.progress, self._folds, numbered))
