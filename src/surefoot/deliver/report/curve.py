"""A metric over a run, in the same memory however long the run is."""

from surefoot.deliver.report.charts import Point

_MOST_POINTS = 200


class Curve:
    """`points` are means of neighbours, each at its last step. The rest is exact."""

    def __init__(self) -> None:
        self.total = self.last = 0.0
        self.highest: Point | None = None
        self.points: list[Point] = []
        self._count, self._group_size = 0, 1

    def add(self, step: float, value: float) -> None:
        self.total, self.last = self.total + value, value
        if self.highest is None or value > self.highest[1]:
            self.highest = step, value
        if self._count == _MOST_POINTS * self._group_size:
            pairs = zip(self.points[::2], self.points[1::2], strict=True)
            self.points = [(end, (first + second) / 2) for (_, first), (end, second) in pairs]
            self._group_size *= 2
        earlier = self._count % self._group_size
        mean = self.points.pop()[1] if earlier else 0
        self.points.append((step, mean + (value - mean) / (earlier + 1)))
        self._count += 1
