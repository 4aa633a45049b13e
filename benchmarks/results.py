"""Running senders in turn, and tables of what they did."""

import statistics
import sys
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from benchmarks.harness import show
from benchmarks.race import Lap

T = TypeVar("T")

Laps = Mapping[str, Callable[[], Lap]]
#: Each sender's medians, or None if it failed.
Speeds = dict[str, Lap | None]


class Target(NamedTuple):
    """`ours` has to reach `least` times the speed of `peer`."""

    race: str
    ours: str
    peer: str
    least: float
    ratio: float | None

    @property
    def verdict(self) -> str:
        if self.ratio is None:
            return "not measured"
        return "met" if self.ratio >= self.least else "missed"


def attempt(name: str, run: Callable[[], T]) -> T | None:
    """One sender's failure is reported, and does not cost the others' figures."""
    try:
        result = run()
    except Exception as error:
        print(f"{name} failed: {error}", file=sys.stderr)
        return None
    print(f"  {name}: {result}", file=sys.stderr)
    return result


def in_turn(laps: Laps, rounds: int) -> Speeds:
    """Rounds are interleaved, so that a busy minute on the machine slows every sender."""
    done: dict[str, list[Lap | None]] = {name: [] for name in laps}
    for _ in range(rounds):
        for name, run in laps.items():
            if None not in done[name]:
                done[name].append(attempt(name, run))
    return {
        name: None if None in own else Lap(*map(statistics.median, zip(*own, strict=True)))
        for name, own in done.items()
    }


def ratio(speeds: Speeds, name: str, peer: str) -> float | None:
    own, other = speeds[name], speeds[peer]
    return own.per_second / other.per_second if own and other else None


def show_speeds(title: str, speeds: Speeds, peers: list[str]) -> None:
    rows = []
    for name, own in speeds.items():
        figures = (f"{own.per_second:,.0f}", f"{own.megabytes:.0f}") if own else ("failed", "")
        rows.append((name, *figures, *(_times(ratio(speeds, name, peer)) for peer in peers)))
    show(title, ("Sender", "Mails/s", "Worker's peak MB", *(f"× {peer}" for peer in peers)), rows)


def show_targets(targets: list[Target]) -> None:
    rows = [
        (each.race, each.ours, f"{each.least:g} × {each.peer}", _times(each.ratio), each.verdict)
        for each in targets
    ]
    show("Targets", ("Race", "Sender", "At least", "Measured", ""), rows)


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}"
