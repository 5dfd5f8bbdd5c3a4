"""Running commands, and timing contenders against each other."""

import os
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

CORES = len(os.sched_getaffinity(0))
TIMEOUT_S = 600

Word = str | os.PathLike[str]
Trial = Callable[[], float]
Item = TypeVar("Item")
Result = TypeVar("Result")


class Failure(Exception):
    """A row cannot be measured, or a result was wrong."""


def check(condition: bool, problem: str) -> None:
    if not condition:
        raise Failure(problem)


def run(*command: Word, stdin: str = "", status: int = 0, discard: bool = False) -> str:
    """Returns the standard output of a command, which must exit with `status`."""
    done = subprocess.run(
        command, input=stdin, stdout=subprocess.DEVNULL if discard else subprocess.PIPE,
        stderr=subprocess.PIPE, text=True, errors="replace", timeout=TIMEOUT_S)
    check(done.returncode == status,
          f"{shlex.join(map(str, command))} exited {done.returncode}: "
          f"{(done.stderr or done.stdout or '')[-500:].strip()}")
    return done.stdout or ""


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item],
                threads: int = CORES) -> list[Result]:
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


class Stopwatch:
    """Times the body of a `with`."""

    seconds: float

    def __enter__(self) -> "Stopwatch":
        self.start = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = time.perf_counter() - self.start

    def gb_per_s(self, size: int) -> float:
        return size / self.seconds / 1e9


class Samples(dict[str, list[float]]):
    """Every figure of each contender."""

    def median(self, name: str) -> float:
        return statistics.median(self[name])


def interleave(trials: Mapping[str, Trial], rounds: int) -> Samples:
    """Runs each trial once a round. Each round starts with another, so no place is favoured."""
    names = list(trials)
    samples = Samples((name, []) for name in names)
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(trials[name]())
    return samples
