"""Threads whose failures reach the thread that waits for them."""

from collections.abc import Callable, Iterable
from threading import Thread


class Task:
    """Starts at once. It does not keep a failed or interrupted run from ending."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._error: Exception | None = None
        self._thread = Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    def _run(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            self._error = error

    def check(self) -> None:
        if self._error:
            raise self._error

    def join(self) -> None:
        self._thread.join()
        self.check()


def join_all(tasks: Iterable[Task]) -> None:
    for task in list(tasks):
        task.join()
