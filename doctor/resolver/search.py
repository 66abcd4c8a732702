"""Completing each pair to a working set, and taking the best. The index is small enough to try them all."""

from __future__ import annotations

from typing import Iterator

from packaging.version import Version

from doctor.resolver.binaries import companions, libtpu
from doctor.resolver.choice import Choice, NoFit, WorkingSet
from doctor.resolver.libraries import libraries
from doctor.resolver.pairs import Pair, pairs
from doctor.resolver.problem import Problem
from wheel_index.index import Index


def best_set(problem: Problem, index: Index, new_build: str | None = None) -> WorkingSet | None:
    """`new_build` is the build that a newly installed torch would be, where that is known."""
    found = working_sets(problem, index, new_build)
    return max(found, key=lambda working: _merit(working, problem), default=None)


def working_sets(problem: Problem, index: Index, new_build: str | None = None) -> Iterator[WorkingSet]:
    for pair in pairs(problem, index):
        try:
            yield _complete(problem, index, pair, new_build)
        except NoFit:
            continue


def _complete(problem: Problem, index: Index, pair: Pair, new_build: str | None) -> WorkingSet:
    choices = [pair.torch, *([pair.xla] if pair.xla else [])]
    choices += companions(problem, index, pair, new_build)
    choices += libtpu(problem, index, pair)
    choices += libraries(problem, index, pair, installing=not all(choice.stays for choice in choices))
    successor = index.successor.package
    if pair.xla and problem.includes(successor):
        if problem.is_kept(successor) or problem.is_wanted(successor):
            raise NoFit
        choices.append(Choice(successor, None))
    return WorkingSet({choice.name: choice for choice in choices}, pair.release, pair.untried)


def _merit(working: WorkingSet, problem: Problem) -> tuple[object, ...]:
    """Higher is better. First what is sure to work; then the fewest changes, torch left alone, the newest."""
    torch, xla = working.choices["torch"], working.choices.get("torch-xla")
    # In a new environment everything is a change, and their number says nothing.
    is_new = not {"torch", "torch-xla"} & set(problem.env.packages)
    return (
        not working.xla_link,
        -sum(len(choice.doubts) for choice in working.choices.values()),
        not any(choice.unknown for choice in working.moves),
        not (working.untried_pair and not torch.stays),
        0 if is_new else -len(working.moves),
        torch.stays,
        not working.untried_pair,
        xla.version if xla else torch.version,
        working.release is not None and torch.version == Version(working.release.torch),
        torch.version,
    )
