"""A search as a generator, so that the trials of many searches are trained together."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

from jbench._backends.protocol import Trial, Validation

T = TypeVar("T")
Validate = Callable[[Sequence[Trial]], list[Validation]]
# A search yields the trials that it wants next, is sent their validation scores, and returns what it chose.
Search = Generator[list[Trial], list[Validation], T]


def together(searches: Sequence[Search[T]]) -> Search[list[T]]:
    """Several searches as one, so that the trials of each round are trained at the same time."""
    results: list[Any] = [None] * len(searches)
    answers: dict[int, Any] = dict.fromkeys(range(len(searches)))
    while True:
        wanted = {}
        for index, answer in answers.items():
            try:
                wanted[index] = searches[index].send(answer)
            except StopIteration as end:
                results[index] = end.value
        if not wanted:
            return results
        found = iter((yield [trial for trials in wanted.values() for trial in trials]))
        answers = {index: [next(found) for _ in trials] for index, trials in wanted.items()}


def run_search(search: Search[T], validate: Validate) -> T:
    answer: Any = None
    while True:
        try:
            trials = search.send(answer)
        except StopIteration as end:
            return end.value
        answer = validate(trials)
