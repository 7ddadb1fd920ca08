import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from .process import eventually


def at_once(count, work):
    """The results of `work(0)` to `work(count - 1)`, all started together."""
    start = threading.Barrier(count)

    def run(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


class Load:
    """Threads that call `send(number)` until the block ends. `answers` has every response that arrived."""

    def __init__(self, send, threads=8):
        self.answers, self._send, self._numbers, self._done = [], send, itertools.count(), threading.Event()
        self._pool, self._threads = ThreadPoolExecutor(threads), threads

    def __enter__(self):
        self._runs = [self._pool.submit(self._run) for _ in range(self._threads)]
        return self

    def __exit__(self, *_):
        self._done.set()
        for run in self._runs:
            run.result()

    def wait_for(self, count):
        """Until `count` more calls have been answered with a decision."""
        start = len(self.answers)
        eventually(lambda: sum(answer.status_code == 200 for answer in self.answers[start:]) >= count, 60)

    def _run(self):
        while not self._done.is_set():
            with contextlib.suppress(httpx.TransportError):
                self.answers.append(self._send(next(self._numbers)))
