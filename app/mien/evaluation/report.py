"""Renders an evaluation as JSON, and as one self-contained HTML page."""

import base64
import json
from dataclasses import asdict

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray

from mien.engines.mslbp_paper import PaperParameters
from mien.evaluation import charts
from mien.evaluation.error_rates import MIN_PERSON_COUNT
from mien.evaluation.protocols import PROTOCOL_DESCRIPTIONS
from mien.evaluation.results import Report
from mien.evaluation.runner import Evaluation

_MEAN_FACE_SAMPLE_SIZE = 200


def render_json(report: Report) -> str:
    return json.dumps(asdict(report), indent=2, allow_nan=False)


def render_html(evaluation: Evaluation) -> str:
    report, crops = evaluation
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["percent"] = format_percent
    environment.filters["interval"] = format_interval
    environment.filters["svg_uri"] = lambda chart: _build_data_uri("image/svg+xml", chart)
    environment.filters["crop_uri"] = lambda name: _build_data_uri("image/jpeg", crops[name].to_jpeg())
    template = environment.get_template("report.html")
    return template.render(
        report=report,
        charts=charts,
        protocol_descriptions=PROTOCOL_DESCRIPTIONS,
        min_person_count=MIN_PERSON_COUNT,
        mean_face=_compute_mean_face(evaluation),
    )


def format_percent(fraction: float | None) -> str:
    return "n/a" if fraction is None else f"{100 * fraction:.1f}%"


def format_interval(interval: tuple[float, float] | None) -> str:
    return "" if interval is None else " to ".join(map(format_percent, interval))


def _compute_mean_face(evaluation: Evaluation) -> NDArray[np.float64] | None:
    if evaluation.report.study is None:
        return None
    geometry = PaperParameters(**evaluation.report.study.parameters).crop_geometry
    return np.mean(
        [crop.extract_gray(geometry) for crop in list(evaluation.crops.values())[:_MEAN_FACE_SAMPLE_SIZE]], axis=0
    )


def _build_data_uri(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"
