"""The campaign's results as a Markdown table, one column for each scenario."""

from tests.chaos import faults
from tests.chaos.campaign import REFUSAL
from tests.chaos.providers import REPLY_FAULTS

FAULTS = (*map(faults.name_of, faults.ALL), *REPLY_FAULTS, REFUSAL)
FIGURES = ("sent", "dead", "unknown", "repeated calls", "duplicates", "lost", "seconds")


def table(verdicts):
    numbers = {
        "messages": [each.messages for each in verdicts],
        **{name: [each.landed[name] for each in verdicts] for name in FAULTS},
        **{name: [each.figures[name] for each in verdicts] for name in FIGURES},
    }
    head = ["", *(each.name for each in verdicts), "all"]
    rows = [[name, *(f"{n:,}" for n in (*row, sum(row)))] for name, row in numbers.items()]
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(_line(row, widths) for row in (head, rule, *rows))


def _line(row, widths):
    cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
    return f"| {' | '.join(cells)} |"
