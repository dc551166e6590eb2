"""Policy search after Tang and Abbeel: what each part is worth, over 20 seeds.

LQR needs nothing more. CartPole needs Gymnasium, and --plot needs Matplotlib.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from policy_search_tasks import TASKS, TUNED, Regulator, Run, Task, needed, over_seeds, search, summary
from rich.console import Console
from rich.table import Table

# Each variant's tuned settings, what it changes in them, its budget in episodes, and its line.
VARIANTS: dict[str, tuple[str, dict[str, Any], int, dict[str, str]]] = {
    "Episodes": ("episodes", {}, 200, {"color": "#0072b2"}),
    "Episodes, no reuse": ("episodes", {"memory": "batch"}, 200, {"color": "#0072b2", "linestyle": "--"}),
    "Episodes, no ESS bound": ("episodes", {"keep_ess": 0}, 200, {"color": "#003049", "linestyle": ":"}),
    "Steps": ("steps", {}, 100, {"color": "#d55e00"}),
    "Steps, no reuse": ("steps", {"memory": "batch"}, 100, {"color": "#d55e00", "linestyle": "--"}),
    "Steps, no ESS bound": ("steps", {"keep_ess": 0}, 100, {"color": "#6b2f00", "linestyle": ":"}),
    "No baseline": ("episodes", {"baseline": None}, 200, {"color": "#009e73"}),
}


def ablate(task: Task, seeds: range, cache: Path | None) -> dict[str, list[Run]]:
    """Run each variant on every seed, and print how many episodes it needed."""
    table = Table(f"{task.name}: episodes", "Median", "Quartiles", "Target met")
    results = {}
    for name, (tuned, changes, budget, _) in VARIANTS.items():
        settings = TUNED[task.name, tuned] | changes
        if "memory" in settings:
            settings["memory"] = max(settings["batch"], 2)  # one episode has none to be compared with
        if isinstance(task, Regulator):
            settings["curve"] = True
        results[name] = over_seeds(search, task, seeds, budget, settings, cache)
        table.add_row(name, *summary(results[name], budget))
    Console().print(table)
    return results


def draw_costs(axes: Any, task: Regulator, results: dict[str, list[Run]]) -> None:
    for name, runs in results.items():
        curves, line = np.array([run.curve for run in runs]), VARIANTS[name][-1]
        low, median, high = np.quantile(curves[..., 1], [0.25, 0.5, 0.75], axis=0)
        axes.plot(curves[0, :, 0], median, **line)
        axes.fill_between(curves[0, :, 0], low, high, color=line["color"], alpha=0.07, linewidth=0)
    axes.axhline(task.target, color="black", linewidth=0.7)
    axes.set(title=f"{task.name}: expected cost", ylabel="Median and quartiles", yscale="log", ylim=(40, 400))
    axes.set_yticks([task.target, 100, 200, 400], ["target", "100", "200", "400"])
    axes.minorticks_off()


def draw_shares(axes: Any, task: Task, results: dict[str, list[Run]]) -> None:
    for name, runs in results.items():
        *_, budget, line = VARIANTS[name]
        episodes = np.arange(budget + 1)
        axes.plot(episodes, np.searchsorted(needed(runs), episodes, side="right"), label=name, **line)
    axes.set(title=f"{task.name}: target met", ylabel=f"Seeds, of {len(runs)}")
    axes.locator_params(axis="y", integer=True, nbins=5)


def plot(results: dict[Task, dict[str, list[Run]]], path: Path) -> None:
    from matplotlib.figure import Figure

    panels = [(draw_costs, task) for task in results if isinstance(task, Regulator)]
    panels += [(draw_shares, task) for task in results]
    figure = Figure(figsize=(max(7, 3.6 * len(panels)), 3.6), layout="constrained")
    for (draw, task), axes in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
        draw(axes, task, results[task])
        axes.set(xlabel="Episodes", xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=["lqr"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--plot", type=Path, help="draw the learning curves to this image")
    parser.add_argument(
        "--cache", type=Path, help="a folder for finished runs; empty it when the code changes"
    )
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    tasks = [TASKS[name]() for name in options.tasks]
    results = {task: ablate(task, range(options.seeds), options.cache) for task in tasks}
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
