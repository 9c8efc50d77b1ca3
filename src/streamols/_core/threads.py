"""Running a pass over rows on several threads, with the same result for any number of them."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from math import ceil, isqrt
from queue import SimpleQueue
from threading import Condition, Lock, Thread
from typing import Generic, TypeVar

Part = TypeVar("Part")

CYCLES_PER_WAKE = 150_000  # about what it costs to hand work to another thread
MAX_SEGMENTS = 256


_alone = ContextVar("alone", default=False)


@contextmanager
def alone() -> Iterator[None]:
    """Keep the work on the calling thread, where another scheduler shares out the cores."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def _words(folder: str, *names: str) -> list[str]:
    words = []
    for name in names:
        with suppress(OSError, ValueError), open(os.path.join(folder, name), encoding="utf-8") as file:
            words += file.read().split()
    return words


@cache
def cpu_quota(root: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> int | None:
    """The cores' worth of time that this process's control groups allow, in version 2 or 1."""
    quotas = []
    for entry in _words("", membership):
        controllers, _, path = entry.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        steps = path.split("/")
        # Every ancestor's limit binds too, and a container sees its own group as the root.
        for mount in {controllers, "cpu"} if controllers else {""}:
            for depth in range(1, len(steps) + 1):
                folder = os.path.join(root, mount, *steps[:depth])
                with suppress(ValueError, ZeroDivisionError):  # "max", or no such files
                    time, period = map(
                        int, _words(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
                    )
                    quotas += [ceil(time / period)] if time > 0 else []
    return min(quotas, default=None)


def default_threads() -> int:
    """The cores that this process may use, capped by a container's quota and by OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = min(cores, cpu_quota() or cores)
    cap = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(cap)) if cap.isdecimal() and int(cap) > 0 else cores


def cut(n_rows: int, cycles_per_row: float, min_rows: int = 1) -> list[int]:
    """The bounds of a power-of-two number of equal segments. They depend on the job alone."""
    wanted = min(isqrt(int(n_rows * cycles_per_row) // CYCLES_PER_WAKE), n_rows // min_rows, MAX_SEGMENTS)
    count = 1 << max(wanted.bit_length() - 1, 0)
    return [n_rows * k // count // 8 * 8 for k in range(count)] + [n_rows]


class _Pool:
    """Threads that are started on demand and kept."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._size = 0
        self._growing = Lock()

    def run(self, job: Callable[[], None], copies: int) -> None:
        with self._growing:
            try:
                while self._size < copies:
                    Thread(target=self._serve, name="streamols", daemon=True).start()
                    self._size += 1
            except RuntimeError:  # no new threads, as at shutdown: the caller does more itself
                copies = self._size
        for _ in range(copies):
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


class _Job(Generic[Part]):
    """The calling thread uses every part, so that a total that grows in place stays in one core's cache."""

    def __init__(self, task: Callable[[int, int], Part], bounds: list[int], lead: int) -> None:
        self._task, self._bounds = task, bounds
        self._lead = lead  # how far tasks may run ahead of their use, which bounds the memory
        self._count = len(bounds) - 1
        self._claimed = self._taken = 0
        self._parts: dict[int, Part] = {}
        self._error: BaseException | None = None
        self._changed = Condition(Lock())

    def work(self) -> None:
        try:
            while self._run_next(lambda: self._claimed == self._count):
                pass
        except BaseException as error:
            self._fail(error)

    def consume(self, use: Callable[[Part], object]) -> None:
        try:
            for index in range(self._count):
                use(self._take(index))
        except BaseException as error:
            self._fail(error)
        if self._error is not None:
            raise self._error

    def _take(self, index: int) -> Part:
        """Until it is ready, help with the others."""
        while self._run_next(lambda: index in self._parts):
            pass
        with self._changed:
            if self._error:
                raise self._error
            self._taken += 1
            self._changed.notify_all()
            return self._parts.pop(index)

    def _run_next(self, is_done: Callable[[], bool]) -> bool:
        with self._changed:
            while not (self._error or is_done()) and self._claimed >= min(
                self._count, self._taken + self._lead
            ):
                self._changed.wait()
            if self._error or is_done():
                return False
            index, self._claimed = self._claimed, self._claimed + 1
        part = self._task(self._bounds[index], self._bounds[index + 1])
        with self._changed:
            self._parts[index] = part
            self._changed.notify_all()
        return True

    def _fail(self, error: BaseException) -> None:
        with self._changed:
            if self._error is None or not isinstance(error, Exception):  # Ctrl-C outranks the rest
                self._error = error
            self._changed.notify_all()


def for_each(
    task: Callable[[int, int], Part],
    use: Callable[[Part], object],
    bounds: list[int],
    n_threads: int | None,
    lead: int = 0,
) -> None:
    """Run `task(start, stop)` on each segment, and `use` the parts in order, on the calling thread.

    `lead` parts may wait for an earlier one; by default two for each thread.
    """
    n_threads = (
        1 if len(bounds) <= 2 or _alone.get() else min(n_threads or default_threads(), len(bounds) - 1)
    )
    if n_threads == 1:
        for start, stop in pairwise(bounds):
            use(task(start, stop))
    else:
        job = _Job(task, bounds, lead or 2 * n_threads)
        _pool.run(job.work, n_threads - 1)
        job.consume(use)


def fold(
    task: Callable[[int, int], Part],
    join: Callable[[Part, Part], Part],
    bounds: list[int],
    n_threads: int | None,
    lead: int = 0,
) -> Part:
    """As `for_each`, but `join` the parts."""
    if len(bounds) == 2:
        return task(*bounds)
    so_far: list[Part] = []
    for_each(
        task,
        lambda part: so_far.append(join(so_far.pop(), part) if so_far else part),
        bounds,
        n_threads,
        lead,
    )
    return so_far[0]


def run_all(tasks: Sequence[Callable[[], Part]], cycles_per_task: float, n_threads: int | None) -> list[Part]:
    """Run tasks that share nothing, side by side if they are worth it."""
    if len(tasks) < 2 or cycles_per_task < CYCLES_PER_WAKE:
        return [task() for task in tasks]
    parts: list[Part] = []
    for_each(lambda number, _: tasks[number](), parts.append, [*range(len(tasks) + 1)], n_threads, len(tasks))
    return parts
