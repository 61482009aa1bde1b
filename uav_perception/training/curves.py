"""A run's losses, learning rate and validation scores, as a table and a picture."""

import csv
from pathlib import Path

from matplotlib.figure import Figure

_AXES = ("minutes", "step")


def write_curves(rows: list[dict[str, float]], path: Path) -> None:
    """To `path` with the endings .csv and .png."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    with path.with_suffix(".csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, names)
        table.writeheader()
        table.writerows({name: f"{value:.6g}" for name, value in row.items()} for row in rows)
    shown = [name for name in names if name not in _AXES]
    figure = Figure(figsize=(3 * len(shown), 3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(shown)), shown, strict=True):
        own = [row for row in rows if name in row]
        axes.plot([row["minutes"] for row in own], [row[name] for row in own], ".-", markersize=3)
        axes.set(title=name, xlabel="minutes", ylim=(0, None))
    figure.savefig(path.with_suffix(".png"))
