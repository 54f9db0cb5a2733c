"""Draws time to first audio against streams, from the files of `trunkline bench voice --json`.

python benchmarks/plot.py docs/images/first-audio.png bf16.json fp8.json
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure


def main(target: str, *files: str) -> None:
    figure = Figure(figsize=(7, 3.8), dpi=110, layout="constrained")
    axes = figure.add_subplot()
    for index, file in enumerate(files):
        results = json.loads(Path(file).read_text())
        about, levels = results["about"], sorted(results["levels"], key=lambda row: row["streams"])
        for share, style in (("p95", "o-"), ("p50", ".:")):
            points = [(row["streams"], row[f"first_audio_{share}_ms"]) for row in levels]
            label = f"{about['dtype'].split()[0]}, {share}"
            axes.plot(*zip(*points, strict=True), style, color=f"C{index}", label=label)
    axes.set(xlabel="real-time streams", ylabel="time to first audio (ms)", ylim=(0, None))
    axes.set_title(f"{about['card']}: {about['voice']}", fontsize=10)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", ncols=len(files))
    figure.savefig(target)


if __name__ == "__main__":
    main(*sys.argv[1:])
