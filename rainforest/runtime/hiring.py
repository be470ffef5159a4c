"""From a run's options to its team."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext

import joblib

from rainforest.errors import OptionError
from rainforest.options import Options
from rainforest.runtime.budget import Budget, Need, Staff
from rainforest.runtime.kits import Kits, compile_kits
from rainforest.runtime.local import Processes, open_threads
from rainforest.runtime.scratch import Scratch
from rainforest.runtime.team import Team


@contextmanager
def open_team(options: Options, need: Need, kits: Kits | None = None) -> Iterator[Team]:
    """Start the workers, and stop them and clear their stores however the block ends."""
    hire = _on_this_machine if options.scheduler is None else _on_a_cluster
    budget = Budget.of_this_machine(options.memory, kits := kits or {})
    with closing(Scratch(options.scratch)) as scratch, hire(options, need, budget, scratch, kits) as team:
        try:
            with team.watch.on_this_thread():
                yield team
        finally:
            team.store.close()  # an error's traceback may hold the team for long


def _on_this_machine(
    options: Options, need: Need, budget: Budget, scratch: Scratch, kits: Kits
) -> AbstractContextManager[Team]:
    def staff(workers: int) -> Staff:
        return Staff(workers, other_processes=workers if options.backend == "processes" and workers > 1 else 0)

    workers = options.n_jobs
    if workers < 0:
        cores = joblib.cpu_count() + 1 + options.n_jobs
        workers = next((count for count in range(cores, 1, -1) if budget.feeds(need, staff(count))), 1)
    allotment = budget.allot(need, staff(workers))
    compile_kits(kits)
    if workers == 1:
        return nullcontext(Team(allotment, scratch))
    return open_threads(allotment, scratch) if options.backend == "threads" else closing(Processes(allotment, scratch))


def _on_a_cluster(
    options: Options, need: Need, budget: Budget, scratch: Scratch, kits: Kits
) -> AbstractContextManager[Team]:
    try:
        from rainforest.runtime.cluster import open_cluster
    except ModuleNotFoundError as error:
        raise OptionError(
            f"scheduler needs Dask, but {error.name} is not installed. In the clone, run: pip install '.[dask]'"
        ) from None
    return open_cluster(options, need, budget, scratch, kits)
