"""Draws docs/speed.svg from the tables in docs/benchmarks.md."""

import argparse
import math
import re
import statistics
import sys
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"

# What a bar is called, its peer, the column of ratios, and a pattern for the start of its rows.
BARS = [
    ("Sampling a graph of 124M edges", "DGL", "Large: ratio", r"(Uniform|Weighted|LABOR)[^|]*\| [\d.]+M"),
    ("Loading batches from it", "PyG", "Large: ratio", "`NeighborLoader`"),
    ("Sampling a graph of Cora's size", "pyg-lib", "Small: ratio", r"[^/]*$"),
    ("Optimising twelve models", "onnxslim", "× onnxslim", ""),  # noqa: RUF001
    ("The same", "onnxruntime", "× onnxruntime", ""),  # noqa: RUF001
    ("Running Gluon's vision models", "MXNet", "Ratio", r"(alex|dense|incep|mobile|resnet\d+_v|squeeze|vgg)"),
    ("Running eleven models in float32", "onnxruntime, OpenVINO", "Ratio", r"[a-z0-9]+(-encoder)? 1x"),
]
LEFT = 400
DOUBLING = 48
ROW = 28


def ratios(page: str, column: str, rows: str) -> list[float]:
    found: list[float] = []
    for table in re.findall(r"(?:^\|.*\n)+", page, re.MULTILINE):
        header, _, *lines = [line.strip("| ") for line in table.splitlines()]
        if column in (names := header.split(" | ")) and "OpenVINO bf16" not in names:
            cells = [line.split(" | ")[names.index(column)] for line in lines if re.match(rows, line)]
            found += map(float, re.findall(r"[\d.]+", " ".join(cells)))
    return found


def draw(page: str) -> str:
    def x(ratio: float) -> str:
        return f"{LEFT + DOUBLING * (math.log2(ratio) + 1):.0f}"

    bottom = 40 + ROW * len(BARS)
    parts = ['<text x="10" y="22" font-weight="bold">Our speed over the peer\'s: least, geometric mean and most</text>']
    for tick in (0.5, 1, 2, 4, 8, 16, 32, 64):
        parts.append(f'<path d="M{x(tick)} 36V{bottom}" stroke="{"#333" if tick == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 16}" text-anchor="middle">{tick:g}</text>')
    for number, (work, peer, column, rows) in enumerate(BARS):
        found = ratios(page, column, rows)
        y = 54 + ROW * number
        parts.append(f'<text x="10" y="{y + 4}">{work}</text><text x="240" y="{y + 4}" fill="#666">{peer}</text>')
        parts.append(f'<path d="M{x(min(found))} {y}H{x(max(found))}" stroke="#7fb0e0" stroke-width="12"/>')
        parts.append(f'<circle cx="{x(statistics.geometric_mean(found))}" cy="{y}" r="4" fill="#124"/>')
    size = f'width="760" height="{bottom + 28}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if the chart is stale")
    path = DOCS / "speed.svg"
    chart = draw((DOCS / "benchmarks.md").read_text(encoding="utf-8"))
    if not parser.parse_args().check:
        path.write_text(chart)
    elif path.read_text() != chart:
        sys.exit("docs/speed.svg is stale; run `python benches/chart.py`")


if __name__ == "__main__":
    main()
