"""Draw the rows that have a target. Usage: plot.py OUT.svg ROWS.json..., with matplotlib installed."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt


def main() -> None:
    output, *inputs = sys.argv[1:]
    rows = [row for name in inputs for row in json.loads(Path(name).read_text())]
    rows = [row for row in rows if row["target"] and not row["peer"][0].isdigit()][::-1]
    labels = [f"{row['suite'][:3].upper()}: {row['work']} / {row['peer']}" for row in rows]
    colours = ["tab:blue" if row["ratio"] >= row["target"] else "tab:orange" for row in rows]
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(9, 0.22 * len(rows) + 1), layout="constrained")
    axes.barh(labels, [row["ratio"] - 1 for row in rows], left=1, color=colours)
    axes.scatter([row["target"] for row in rows], labels, marker="|", color="black", zorder=3)
    axes.set(xscale="log", xlabel="Peer's time / nomp's time. Ticks are targets; orange falls short.")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(labelsize=8)
    axes.margins(y=0.01)
    figure.savefig(output, metadata={"Date": None})


if __name__ == "__main__":
    main()
