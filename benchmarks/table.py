"""What a section yields, and how it is printed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

Row = list[str | float]


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: Iterable[Row]  # A generator measures each row only when it is to be printed.

    def markdown(self) -> Iterator[str]:
        """Yields the lines as their rows come, and none for a table without rows."""
        for index, row in enumerate(self.rows):
            if not index:
                yield f"\n### {self.title}\n"
                yield line(self.header)
                yield "|---" + "|--:" * (len(self.header) - 1) + "|"
            if len(row) != len(self.header):
                raise ValueError(f"{row} does not fit the columns {self.header}")
            yield line(row)


def line(cells: Iterable[str | float]) -> str:
    return f"| {' | '.join(map(text, cells))} |"


def text(cell: str | float) -> str:
    """Whole numbers in full, and others to three digits."""
    if isinstance(cell, str):
        return cell
    return f"{cell:,.0f}" if isinstance(cell, int) or abs(cell) >= 99.95 else f"{cell:#.3g}"
