"""What a fix has broken. The resolver foresees this for the stack, but not for its dependencies."""

from __future__ import annotations

from typing import Iterator, Sequence

from doctor.apply.distributions import distributions_in
from doctor.apply.installer import marker_holds, meets
from doctor.apply.journal import Moved
from doctor.apply.layout import Layout
from doctor.installs.wanted import read_wanted
from doctor.model.finding import WARNING, Finding, Remedy
from doctor.rules.outcomes.resolve import PLAN_BREAKS
from doctor.stack import spelt
from doctor.units import count


def broken_dependents(packages: Sequence[Moved], layout: Layout) -> Iterator[Finding]:
    moves = {moved.name: moved for moved in packages if moved.old}
    visible = {found.name: found for found in reversed(distributions_in(layout.path))} if moves else {}
    broken: dict[str, list[str]] = {}
    for dependent in sorted(visible.values()):
        for wanted in (read_wanted(text) for text in dependent.requires() if "extra" not in text):
            moved = moves.get(wanted.name or "")
            if moved and marker_holds(wanted, layout) and not meets(moved.new, wanted):
                line = f"{dependent.name} {dependent.version} requires {moved.name}{wanted.specifier}"
                broken.setdefault(moved.name, []).append(line)
    for name, lines in broken.items():
        how = f"move to {moves[name].new}" if moves[name].new else "go"
        message = f"{spelt(name)} had to {how}, which breaks {count(len(lines), 'other package')}"
        advice = f"Upgrade or remove them. Or undo the fix, and run it again with --keep {spelt(name)}."
        yield PLAN_BREAKS.finding(WARNING, message, tuple(lines), Remedy(advice))
