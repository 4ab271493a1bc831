"""Lays charts out for parts/chart.html. The plot is one unit per column wide, and 100 high."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import add

Values = Mapping[str, Sequence[int]]
Write = Callable[[int], str]

COLOURS = 8
_LABELS = 6
_SHORT_LABEL = 5
_GAP = 0.12


@dataclass(frozen=True)
class ChartColumn:
    label: str
    """Short, for the axis."""
    title: str
    url: str = ""


@dataclass(frozen=True)
class Chart:
    is_lines: bool
    paths: list[tuple[str, str]]
    """Each series' name and its SVG path."""
    ticks: list[tuple[str, str]]
    """Each one's place from the top, as a percentage, and its label."""
    labels: list[tuple[str, str]]
    """The same, from the left."""
    columns: list[tuple[str, str]]
    """Each one's figures in words, and its link."""


def stacked(columns: Sequence[ChartColumn], values: Values, write: Write) -> Chart:
    values = _in_few_colours(values)
    totals = [sum(column) for column in zip(*values.values(), strict=True)] or [0] * len(columns)
    ticks = _ticks(max(totals))
    paths, floor = [], [0] * len(columns)
    for name, heights in values.items():
        paths.append((name, "".join(_bars(floor, heights, 100 / ticks[-1]))))
        floor = list(map(add, floor, heights))
    titles = [f"{column.title}: {write(total)}" for column, total in zip(columns, totals, strict=True)]
    details = _details(titles, values if len(values) > 1 else {}, write)
    return _chart(False, paths, ticks, columns, details, write)


def lines(columns: Sequence[ChartColumn], values: Values, write: Write) -> Chart:
    ticks = _ticks(max(max(heights) for heights in values.values()))
    paths = [(name, _line(heights, 100 / ticks[-1])) for name, heights in values.items()]
    return _chart(
        True, paths, ticks, columns, _details([each.title for each in columns], values, write), write
    )


def _chart(
    is_lines: bool,
    paths: list[tuple[str, str]],
    ticks: list[int],
    columns: Sequence[ChartColumn],
    details: Iterator[str],
    write: Write,
) -> Chart:
    are_short = max(len(column.label) for column in columns) <= _SHORT_LABEL
    stride = -(-len(columns) // (_LABELS * 2 if are_short else _LABELS))
    labelled = list(enumerate(columns))[stride // 2 :: stride]
    return Chart(
        is_lines,
        paths,
        # A provider's unit would not fit beside the axis. The page names it.
        [(f"{100 - 100 * tick / ticks[-1]:.2f}%", write(tick).split()[0]) for tick in ticks],
        [(f"{100 * (place + 0.5) / len(columns):.2f}%", column.label) for place, column in labelled],
        [(detail, column.url) for detail, column in zip(details, columns, strict=True)],
    )


def _in_few_colours(values: Values) -> Values:
    if len(values) <= COLOURS:
        return dict(sorted(values.items()))
    names = sorted(values, key=lambda name: -sum(values[name]))
    others = [sum(column) for column in zip(*(values[name] for name in names[COLOURS - 1 :]), strict=True)]
    return {name: values[name] for name in sorted(names[: COLOURS - 1])} | {"all others": others}


def _ticks(highest: int) -> list[int]:
    """Round numbers from 0 to at least `highest`, in at most five steps."""
    steps = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
    step = next(step for step in steps if step * 5 >= highest)
    return list(range(0, max(highest, 1) + step, step))


def _bars(floor: Sequence[int], heights: Sequence[int], scale: float) -> Iterator[str]:
    # A few columns would make slabs.
    gap = max(_GAP, (1 - len(heights) / 12) / 2)
    for place, (base, height) in enumerate(zip(floor, heights, strict=True)):
        if height:
            top, width = 100 - (base + height) * scale, 1 - 2 * gap
            yield f"M{place + gap:.2f} {top:.2f}h{width:.2f}v{height * scale:.2f}h-{width:.2f}z"


def _line(heights: Sequence[int], scale: float) -> str:
    points = [f"{place + 0.5} {100 - height * scale:.2f}" for place, height in enumerate(heights)]
    # The first point twice, so that a single one is drawn as a dot.
    return f"M{points[0]}L" + "L".join(points)


def _details(titles: list[str], values: Values, write: Write) -> Iterator[str]:
    for place, title in enumerate(titles):
        parts = (f"{name}: {write(heights[place])}" for name, heights in values.items() if heights[place])
        yield "\n".join([title, *parts])
