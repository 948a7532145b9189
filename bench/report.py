"""Draws results as Markdown tables and an SVG chart."""

import math
from collections.abc import Sequence

from results import RUNNERS, Ratios, Results, fastest_other, geometric_mean, ratios, rounded

MEAN = "geometric mean"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *rows))


def times(*factors: float) -> list[str]:
    return [f"{rounded(factor)}x" for factor in factors]


def markdown(results: Results) -> str:
    """One table of run times, and one of starting and memory."""
    runners = [runner for runner in RUNNERS if any(runner in row for row in results.values())]
    mean = geometric_mean(results.values())
    speed, start = [], []
    for name, row in results.items():
        ratio = ratios(row)
        milliseconds = [rounded(row[runner]["run_ms"]) if runner in row else "-" for runner in runners]
        speed.append([name, *milliseconds, *times(ratio.tensorflow, ratio.best)])
        first, peak = ([rounded(row[r][key]) for r in ("tenrill", "tf")] for key in ("first_result_ms", "peak_mb"))
        start.append([name, *first, *times(ratio.start), *peak, *times(ratio.memory)])
    speed.append([MEAN, *[""] * len(runners), *times(mean.tensorflow, mean.best)])
    start.append([MEAN, "", "", *times(mean.start), "", "", *times(mean.memory)])
    speed_header = ["One run, ms", *(RUNNERS[runner] for runner in runners), "vs TensorFlow", "vs fastest other"]
    start_header = ["Workload", "First result, ms", "TensorFlow's", "Sooner", "Peak MB", "TensorFlow's", "Smaller"]
    return f"{table(speed_header, speed)}\n{table(start_header, start)}"


class Chart:
    """Pairs of bars on a logarithmic axis. They start at 1x, so a loss points left."""

    WIDTH, LEFT, RIGHT, TOP, ROW, BAR = 760, 150, 630, 64, 30, 11
    COLOURS = ("#1f6feb", "#e8890c")

    def __init__(self, rows: Sequence[tuple[str, Ratios, str]]) -> None:
        """Each row has a name, its ratios, and the name of the fastest other runner."""
        self.rows = rows
        self.bottom = self.TOP + self.ROW * len(rows)
        lowest = math.floor(math.log2(min(1, *(ratio.best for _, ratio, _ in rows))))
        highest = math.ceil(math.log2(max(2, *(ratio.tensorflow for _, ratio, _ in rows))))
        self.powers = range(lowest, highest + 1)

    def x(self, factor: float) -> float:
        share = (math.log2(factor) - self.powers[0]) / (len(self.powers) - 1)
        return round(self.LEFT + share * (self.RIGHT - self.LEFT), 1)

    @staticmethod
    def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
        return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" font-size="{size}">{words}</text>'

    @staticmethod
    def box(x: float, y: float, width: float, height: float, colour: str) -> str:
        return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" fill="{colour}"/>'

    def frame(self) -> list[str]:
        shapes = [self.text(self.LEFT, 22, "How many times faster Tenrill is, in float32", size=15)]
        for index, legend in enumerate(("than TensorFlow", "than the fastest other runtime")):
            x = self.LEFT + 140.0 * index
            shapes += [self.box(x, 36, self.BAR, self.BAR, self.COLOURS[index]), self.text(x + 16, 46, legend)]
        for power in self.powers:
            x, colour = self.x(2**power), "#d0d7de" if power else "#57606a"
            shapes.append(self.box(x - 0.5, self.TOP - 6, 1, self.bottom - self.TOP + 6, colour))
            shapes.append(self.text(x, self.bottom + 16, f"{2**power:g}x", "middle"))
        return shapes

    def bars(self) -> list[str]:
        shapes = []
        for index, (name, ratio, rival) in enumerate(self.rows):
            top = self.TOP + self.ROW * index
            shapes.append(self.text(self.LEFT - 10, top + self.BAR + 4, name, "end"))
            for bar, (factor, note) in enumerate(((ratio.tensorflow, ""), (ratio.best, rival))):
                y, (start, end) = top + bar * self.BAR, sorted((self.x(1), self.x(factor)))
                shapes.append(self.box(start, y, end - start, self.BAR - 1, self.COLOURS[bar]))
                shapes.append(self.text(end + 4, y + self.BAR - 2, f"{rounded(factor)}x {note}".strip(), size=10))
        return shapes

    def svg(self) -> str:
        height = self.bottom + 28
        size = f'width="{self.WIDTH}" height="{height}" viewBox="0 0 {self.WIDTH} {height}"'
        opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" fill="#1f2328">'
        return "\n".join([opening, self.box(0, 0, self.WIDTH, height, "#fff"), *self.frame(), *self.bars(), "</svg>\n"])


def chart(results: Results) -> str:
    rows = [(name, ratios(row), RUNNERS[fastest_other(row)]) for name, row in results.items()]
    return Chart([*rows, (MEAN, geometric_mean(results.values()), "")]).svg()
