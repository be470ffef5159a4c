"""Dividing a memory budget.

    | interpreters | tables | a share for the coordinator and for each worker | spare | blocks kept in memory |

Everything that grows with the rows is cut to fit a share, or spills. What cannot be cut is a `Need`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from rainforest.errors import ResourceError, spell_bytes
from rainforest.runtime.jit import cache_folder, kernels_are_loaded
from rainforest.runtime.kits import are_compiled
from rainforest.runtime.memory import MIB, free_bytes, resident_bytes, shed

# Resident sizes, measured on Linux
INTERPRETER = 212 * MIB  # with our libraries in use and the kernels loaded
KERNELS = 76 * MIB  # of that, what comes after the imports
COMPILER = 130 * MIB  # more, in a process that compiles
MOST_INTERPRETER = 345 * MIB  # a caller's process may hold more, but that is the caller's
TRACKERS = 64 * MIB  # the small processes with which joblib watches its workers
SLACK = 16 * MIB  # for each process: the allocators' own waste
MARGIN = 4 * MIB  # an interpreter's size varies from run to run, and the amount that a refusal names must do

LEAST_SHARE = 16 * MIB
FED_SHARE = 40 * MIB  # a worker with less is not worth adding
GOOD_SHARE = 96 * MIB  # shares reach this before any block is kept in memory
FULL_SHARE = 512 * MIB  # SPIES needs about this for the values that it expects; more would seldom be faster


@dataclass(frozen=True)
class Need:
    """The least bytes that a job can do with."""

    share: int = LEAST_SHARE
    tables: int = 6 * MIB  # in each process: vocabularies, codes, the model
    reading: int = 0  # beyond each worker's share, while it reads
    searching: int = 6 * MIB  # beyond the coordinator's share, after the reading
    full_share: int = FULL_SHARE  # the most that it has a use for
    cause: str = ""  # words for a refusal, such as " for its categories"


class Staff(NamedTuple):
    """Who lives on one budget."""

    workers: int
    other_processes: int = 0
    coordinator: bool = True

    @property
    def shares(self) -> int:
        return self.workers + self.coordinator


@dataclass(frozen=True)
class Allotment:
    staff: Staff
    share: int
    keep: int  # for blocks in memory
    results: int  # for the finished parts of the model in memory, and as much again for its file
    extra: int  # for what a `Need` asks beyond the shares
    high_water: int  # the resident size above which the process sheds freed memory

    def meets(self, need: Need) -> bool:
        return need.share <= self.share and _extra(need, self.staff) <= self.extra


@dataclass(frozen=True)
class Budget:
    """The memory of one process and those that it starts."""

    total: int
    interpreter: int
    uncounted: int = 0  # the caller's own part of this process
    compiles: bool = False
    remedy: str = "Raise memory (--memory)"

    @classmethod
    def of_this_machine(cls, memory: int | None, kits: Iterable[str] = ()) -> Budget:
        """The stated bytes, or a safe share of those that are free."""
        to_come = 0 if kernels_are_loaded() else KERNELS
        if memory is not None and resident_bytes() + to_come > INTERPRETER + SLACK:
            shed()  # what earlier work has freed is not the interpreter's
        resident, free, compiles = resident_bytes(), free_bytes(), not are_compiled(kits)
        expected = max(resident + to_come, INTERPRETER) + COMPILER * compiles
        interpreter = min(expected, MOST_INTERPRETER)
        held = min(resident, interpreter)
        most = held + free * 9 // 10
        budget = cls(memory or held + max(free // 2, 512 * MIB), interpreter, expected - interpreter, compiles)
        return budget if budget.total <= most else replace(budget, total=most, remedy="Free some on this machine")

    def least(self, need: Need, staff: Staff) -> int:
        others = staff.other_processes * (INTERPRETER + COMPILER * (cache_folder() is None))
        processes = self.interpreter + others + TRACKERS * (others > 0) + SLACK * (1 + staff.other_processes)
        return processes + _extra(need, staff) + staff.shares * need.share

    def feeds(self, need: Need, staff: Staff) -> bool:
        return self.least(replace(need, share=max(need.share, FED_SHARE)), staff) <= self.total

    def allot(self, need: Need, staff: Staff) -> Allotment:
        least = self.least(need, staff)
        if least > self.total:
            raise self.refusal(least, need, staff)
        room = self.total - least + staff.shares * need.share
        each = room // staff.shares
        share = max(min(each, max(each // 2, GOOD_SHARE), need.full_share), need.share)
        left = room - staff.shares * share
        spare = left // 8  # for a need that shows only once the data has been read
        own_total = self.interpreter + SLACK + share if staff.other_processes else self.total
        own_shares = 1 if staff.other_processes else staff.shares
        high_water = self.uncounted + own_total - SLACK - own_shares * share // 2
        results = left // 16
        keep = left - spare - 2 * results
        return Allotment(staff, share, keep, results + MIB, _extra(need, staff) + spare, high_water)

    def refusal(self, least: int, need: Need, staff: Staff) -> ResourceError:
        needed = spell_bytes(least + MARGIN)
        compiling = f", {spell_bytes(COMPILER)} of it to compile on this first run" * self.compiles
        fewer = ", or lower n_jobs (--n-jobs)" * (staff.workers > 1)
        return ResourceError(
            f"This job needs at least {needed} of memory{need.cause}{compiling}, but it has {spell_bytes(self.total)}. "
            f"{self.remedy}{fewer}."
        )


def _extra(need: Need, staff: Staff) -> int:
    passing = max(staff.workers * need.reading, staff.coordinator * need.searching)
    return (1 + staff.other_processes) * need.tables + passing
