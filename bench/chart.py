"""Draws the benchmark's result for the docs."""

from pathlib import Path


def draw_speeds(speeds: dict[int, dict[str, float]], path: Path) -> None:
    """Draws a bar for each model and number of threads, which shows the faster peer's time divided by cameo's."""
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "cameo"})
    names = list(next(iter(speeds.values())))
    figure, axes = pyplot.subplots(figsize=(7, 0.8 + 0.2 * len(names) * len(speeds)), layout="constrained")
    height = 0.8 / len(speeds)
    for number, (threads, by_model) in enumerate(speeds.items()):
        places = [row - 0.4 + (number + 0.5) * height for row in range(len(names))]
        values = [by_model.get(name, 0) for name in names]
        bars = axes.barh(places, values, height, label=f"{threads} thread{'s' * (threads > 1)}")
        axes.bar_label(bars, fmt="%.2fx", padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.set_xlabel("Speed over the faster of ONNX Runtime and OpenVINO")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Creator": None, "Date": None, "Format": None, "Type": None})
