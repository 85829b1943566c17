"""The report's charts, as SVG."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from mien.evaluation.results import Distances, Run, Study

_FIGURE_SIZE_INCHES = (5.6, 3.6)
_GRID_COLOR = "#e6e8eb"
_MIN_WEIGHT_HALF_RANGE = 0.05
_RATE_AXIS_MARGIN = 0.02  # Of the axis range.
_PERCENT_FORMATTER = FuncFormatter(lambda fraction, _: f"{round(100 * fraction, 2):g}%")


def plot_cmc(runs: Sequence[Run]) -> bytes:
    axes = _create_axes("Rank", "Identification rate")
    for run in runs:
        axes.plot(range(1, len(run.cmc) + 1), run.cmc, marker="o", markersize=3, label=_format_label(run))
    max_rank = max(len(run.cmc) for run in runs)
    axes.set_xticks([rank for rank in range(1, max_rank + 1) if rank == 1 or rank % 5 == 0 or max_rank <= 10])
    return _render_svg(_format_rate_axis(axes))


def plot_det(runs: Sequence[Run]) -> bytes:
    axes = _create_axes("False positive identification rate (FPIR)", "False negative rate (FNIR)")
    for run in runs:
        fpir, fnir = np.reshape(run.tradeoff, (-1, 2)).T
        axes.plot(fpir, fnir, drawstyle="steps-post", label=_format_label(run))
    axes.set(xscale="log", xlim=(min([0.01] + [run.tradeoff[0][0] for run in runs if run.tradeoff]), 1))
    axes.xaxis.set_major_formatter(_PERCENT_FORMATTER)
    return _render_svg(_format_rate_axis(axes))


def plot_distances(distances: Distances) -> bytes:
    axes = _create_axes("Distance", "Searches")
    axes.stairs(distances.own, distances.edges, fill=True, alpha=0.6, color="C0", label="Mated")
    axes.stairs(distances.nearest_other, distances.edges, fill=True, alpha=0.6, color="C1", label="Nearest non-mated")
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    return _render_svg(axes)


def plot_grid_sweep(study: Study) -> bytes:
    axes = _create_axes("K: blocks along each side", "Rank-1")
    for size in sorted({point.neighbourhood for point in study.grid_sweep}):
        points = [point for point in study.grid_sweep if point.neighbourhood == size]
        axes.plot([point.regions for point in points], [point.rank1 for point in points], "o-", label=f"L = {size}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _render_svg(_format_rate_axis(axes))


def plot_variance_sweep(study: Study) -> bytes:
    axes = _create_axes("Retained variance", "Rank-1")
    variances = [point.variance for point in study.variance_sweep]
    for protocol in study.variance_sweep[0].rank1:
        axes.plot(variances, [point.rank1[protocol] for point in study.variance_sweep], ".-", label=protocol)
    axes.xaxis.set_major_formatter(_PERCENT_FORMATTER)
    return _render_svg(_format_rate_axis(axes))


def plot_costs(study: Study) -> bytes:
    axes = _create_axes("Iteration", "Cost, relative to the first")
    for selection, values in study.costs.items():
        relative_costs = np.divide(values, values[0] or 1)
        axes.plot(
            relative_costs, linewidth=1.2, zorder=3 if selection == "nearest" else 2, label=f"{selection} impostors"
        )
    return _render_svg(axes)


def plot_block_weights(study: Study, face: NDArray[np.float64]) -> bytes:
    figure = Figure(figsize=_FIGURE_SIZE_INCHES, layout="compressed")
    axes = figure.subplots()
    extent = (0, face.shape[1], face.shape[0], 0)
    half_range = max(float(np.abs(np.subtract(study.block_weights, 1)).max()), _MIN_WEIGHT_HALF_RANGE)
    axes.imshow(face, cmap="gray", extent=extent)
    weights = axes.imshow(
        study.block_weights, "RdBu_r", alpha=0.55, vmin=1 - half_range, vmax=1 + half_range, extent=extent
    )
    axes.set_axis_off()
    figure.colorbar(weights, label="Block weight").ax.set_ylim(bottom=max(1 - half_range, 0))
    return _render_svg(axes)


def _format_label(run: Run) -> str:
    return f"{run.engine}, {run.protocol}"


def _create_axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=_FIGURE_SIZE_INCHES, layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=_GRID_COLOR)
    return axes


def _format_rate_axis(axes: Axes) -> Axes:
    """Show the y axis in percent, limited to the range from 0 to 1."""
    low, high = axes.get_ylim()
    margin = (high - low) * _RATE_AXIS_MARGIN
    axes.set_ylim(max(low, -margin), min(high, 1 + margin))
    axes.yaxis.set_major_formatter(_PERCENT_FORMATTER)
    return axes


def _render_svg(axes: Axes) -> bytes:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, fontsize="small", frameon=False, borderpad=0)
    file, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()
