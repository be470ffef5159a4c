"""Dividing the budget of each machine of a cluster among its Dask workers, and the client if it is there too."""

import socket
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from rainforest.errors import ResourceError, spell_bytes
from rainforest.runtime.budget import MARGIN, Allotment, Budget, Need, Staff

LIMIT_SHARE = 0.75  # of a worker's own memory limit: Dask pauses it at 0.8

CLIENT = Staff(workers=0)
ONE_THREAD = Staff(workers=1, coordinator=False)


class Report(NamedTuple):
    """A worker's account of itself."""

    version: str
    host: str
    threads: int
    budget: Budget  # of its whole machine
    limit: float  # its own, from Dask


def divide(
    reports: dict[str, Report], client: Budget, need: Need, n_jobs: int
) -> tuple[Allotment, dict[str, Allotment]]:
    """The client's allotment, and that of each worker that the budget can feed."""
    by_host = defaultdict(list)
    for site, report in reports.items():
        by_host[report.host].append(site)
    staffed: dict[str, Allotment] = {}
    wanted = n_jobs if n_jobs > 0 else sum(report.threads for report in reports.values())
    for host, sites in by_host.items():
        if wanted == 0:
            break
        with_client = host == socket.gethostname()
        machine = client if with_client else reports[sites[0]].budget
        least = [reports[site].budget.least(need, ONE_THREAD) for site in sites[:wanted]]
        taken = client.least(need, CLIENT) * with_client
        while len(least) > 1 and taken + sum(least) > machine.total:
            least.pop()
        if (left := machine.total - taken - sum(least)) < 0:
            raise machine.refusal(taken + sum(least), need, ONE_THREAD)
        bonus = left // (len(least) + with_client)
        if with_client:
            client = replace(client, total=taken + bonus)
        for number, (site, own) in enumerate(zip(sites, least, strict=False)):
            staffed[site] = _allot(reports[site], own + bonus, need, wanted - (len(least) - 1 - number))
            wanted -= staffed[site].staff.workers
    return client.allot(need, CLIENT), staffed


def _allot(report: Report, total: int, need: Need, most_threads: int) -> Allotment:
    budget = replace(report.budget, total=int(min(total, LIMIT_SHARE * report.limit)))
    if (least := budget.least(need, ONE_THREAD)) > budget.total:
        raise ResourceError(
            f"This job needs Dask workers with at least {spell_bytes(int((least + MARGIN) / LIMIT_SHARE))} of memory"
            f"{need.cause}, but one has {spell_bytes(int(report.limit))}. Raise their limit (--memory-limit)."
        )
    staffs = (ONE_THREAD._replace(workers=count) for count in range(min(report.threads, most_threads), 1, -1))
    return budget.allot(need, next((staff for staff in staffs if budget.feeds(need, staff)), ONE_THREAD))
