"""A row of the table, as Markdown."""

from dataclasses import dataclass, field

from timing import Samples

SUMFS, SUMFS_CPU = "sumfs", "sumfs backend=cpu"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    figure: float
    target: float  # For the ratio to the peer; without a peer, for the figure.
    at_most: bool = False
    peer: str | None = None
    peer_figure: float | None = None
    cpu_figure: float | None = None
    samples: Samples = field(default_factory=Samples)
    absolute: bool = False  # The target is for the figure, though there is a peer.

    @property
    def ratio(self) -> float | None:
        return None if self.peer_figure is None else self.figure / self.peer_figure

    @property
    def met(self) -> bool:
        value = self.figure if self.ratio is None or self.absolute else self.ratio
        return value <= self.target if self.at_most else value >= self.target


def compare(work: str, unit: str, samples: Samples, peers: list[str], target: float,
            at_most: bool = False) -> Row:
    """sumfs against the best of these peers."""
    best = min(peers, key=samples.median) if at_most else max(peers, key=samples.median)
    cpu_figure = samples.median(SUMFS_CPU) if SUMFS_CPU in samples else None
    return Row(work, unit, samples.median(SUMFS), target, at_most, best, samples.median(best),
               cpu_figure, samples)


class Table:
    """Prints each row as it comes. Only the GPU's table has a column for backend=cpu."""

    def __init__(self, gpu: bool) -> None:
        self.columns = ["Work", "sumfs", *["backend=cpu"] * gpu, "Peer", "Ratio", "Target",
                        "Result"]
        self.print({name: name for name in self.columns})
        self.print({name: "---" for name in self.columns})

    def print(self, cells: dict[str, str]) -> None:
        print("|", " | ".join(cells.get(name, "") for name in self.columns), "|", flush=True)

    def add(self, row: Row) -> None:
        def amount(value: float | None) -> str:
            return "" if value is None else f"{number(value)} {row.unit}"

        bound = "≤" if row.at_most else "≥"
        cells = {"Work": row.work, "sumfs": amount(row.figure),
                 "backend=cpu": amount(row.cpu_figure), "Target": f"{bound} {amount(row.target)}",
                 "Result": "met" if row.met else "missed"}
        if row.ratio is not None:
            cells |= {"Peer": f"{row.peer}: {amount(row.peer_figure)}",
                      "Ratio": f"{row.ratio:.2f}×"}
            if not row.absolute:
                cells["Target"] = f"{bound} {row.target:g}×"
        self.print(cells)

    def add_failure(self, group: str) -> None:
        self.print({"Work": group, "Result": "failed"})
