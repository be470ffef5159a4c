"""Progress on standard error: a bar on a terminal, timed lines in a log, and nothing for quick work."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import Any

SILENT_SECONDS = 1.0
SECONDS_BETWEEN_LINES = 5.0


class Progress:
    """Reports one phase at a time, and keeps the seconds that each took."""

    def __init__(self, shown: bool) -> None:
        self.seconds: dict[str, float] = {}
        self._shown = shown
        self._started = time.perf_counter()
        self._next_report = SILENT_SECONDS
        self._name = ""
        self._done = self._total = 0.0
        self._bar: Any = None
        self._said: set[str] = set()

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    @contextmanager
    def phase(self, name: str, total: float) -> Iterator[None]:
        """A stretch of work that `advance` brings to `total`."""
        self._name, self._done, self._total = name, 0.0, max(total, 1)
        began = self.elapsed
        try:
            self.advance(0)
            yield
        finally:
            self.seconds[name] = self.seconds.get(name, 0) + self.elapsed - began
            if self._bar is not None:
                self._bar.stop()
                self._bar = None

    def advance(self, amount: float, news: str = "") -> None:
        self._done += amount
        if not self._shown or self.elapsed < self._next_report:
            return
        share = min(self._done / self._total, 1)
        if sys.stderr.isatty():
            self._draw(share, news)
        else:
            self.say(f"[{self.elapsed:6.1f} s] {self._name} {share:.0%}  {news}".rstrip())
            self._next_report = self.elapsed + SECONDS_BETWEEN_LINES

    def counted[Rows: Sized](self, items: Iterable[Rows]) -> Iterator[Rows]:
        """The same items, advancing by the length of each once it has been used."""
        for item in items:
            yield item
            self.advance(len(item))

    def say(self, *lines: str) -> None:
        if self._shown and lines:
            print(*lines, sep="\n", file=sys.stderr, flush=True)

    def say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self.say(line)

    def _draw(self, share: float, news: str) -> None:
        if self._bar is None:
            import rich.console
            import rich.progress

            console = rich.console.Console(stderr=True)
            self._bar = rich.progress.Progress(console=console, transient=True, redirect_stdout=False)
            self._bar.add_task(self._name, total=1)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=share, description=f"{self._name}  {news}".rstrip())
