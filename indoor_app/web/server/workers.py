"""Keeps computing off the event loop, and refuses more of it than can be done soon."""

import asyncio
import bisect
import itertools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from hytra_jax.locator import Locator
from indoor_app.web.server.refusals import too_busy
from indoor_app.web.server.streams import Json

MAX_WAITING = 256
_BATCH, _LARGE_WAITING = 16, 8
_TURNS = 2  # Of the event loop: enough for requests that have arrived to join a batch.
_Result = TypeVar("_Result")
ScanList = Sequence[Mapping[str, float]]


class Workers:
    """Threads with a bounded queue. JAX lets go of the interpreter, so they run side by side."""

    def __init__(self, threads: int, most_waiting: int = MAX_WAITING) -> None:
        self._pool, self._room = ThreadPoolExecutor(threads), most_waiting

    async def run(self, function: Callable[..., _Result], *args: Any) -> _Result:
        """The function's result, or 429."""
        if not self._room:
            raise too_busy("Too much work is waiting.")
        self._room -= 1
        try:
            return await asyncio.wrap_future(self._pool.submit(function, *args))
        finally:
            self._room += 1


def locate_rows(locator: Locator, scans: ScanList) -> list[Json]:
    """The rows of `locate` as JSON, without their numbers."""
    return [{k: v for k, v in row.items() if k != "scan"} for row in locator.rows(scans)]


class LocateQueue:
    """Locates together the scans that came while it was busy, so that a burst clears quickly.

    A few scans take a few milliseconds, and waking a thread would add half as much again. So they
    are located on the event loop, and only long lists go to a thread.
    """

    def __init__(self, locator: Locator) -> None:
        self._locator, self._large = locator, Workers(1, _LARGE_WAITING)
        self._waiting: list[tuple[ScanList, asyncio.Future[list[Json]]]] = []

    async def locate(self, scans: ScanList) -> list[Json]:
        """One row a scan. The readings must be in dBm, since others' scans share the call."""
        if len(scans) > _BATCH:
            return await self._large.run(locate_rows, self._locator, scans)
        if len(self._waiting) >= MAX_WAITING:
            raise too_busy("Too many scans are waiting.")
        self._waiting.append((scans, answer := asyncio.get_running_loop().create_future()))
        # Served from the request's own task, so that answers leave before the next batch begins.
        for _ in range(_TURNS):
            if not answer.done():
                await asyncio.sleep(0)
        while not answer.done():
            self._serve()
        return answer.result()

    def _serve(self) -> None:
        totals = itertools.accumulate(len(scans) for scans, _ in self._waiting)
        count = bisect.bisect(list(totals), _BATCH)
        batch, self._waiting = self._waiting[:count], self._waiting[count:]
        try:
            rows = iter(locate_rows(self._locator, [scan for part, _ in batch for scan in part]))
        except Exception as error:  # Each request reports it; none may be left waiting.
            for _, answer in batch:
                answer.set_exception(error)
        else:
            for part, answer in batch:
                answer.set_result([next(rows) for _ in part])
