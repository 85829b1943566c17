"""Which engines an evaluation scores, with which parameters and under which protocols."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from mien.engines.base import Engine, Parameters
from mien.engines.mslbp_paper import PaperParameters
from mien.errors import InvalidRequest, format_validation_errors
from mien.evaluation.protocols import Protocol, resolve_protocol


class AcquisitionProfile(NamedTuple):
    """The properties of a model that decide how images are decoded and checked. The defaults are the LBP engines'."""

    uses_color: bool = False
    has_deep_features: bool = False


class PlanEntry(NamedTuple):
    engine: Engine[Any]
    parameters: Parameters
    protocol: Protocol
    profile: AcquisitionProfile


class Plan(NamedTuple):
    entries: list[PlanEntry]
    study_parameters: PaperParameters | None  # None without the ablation study.


def build_plan(
    engines: Mapping[str, Engine[Any]],
    engine_names: Sequence[str],
    protocols: Sequence[Protocol],
    parameter_values: Mapping[str, Any],
    *,
    includes_study: bool,
) -> Plan:
    """Each of `parameter_values` applies to every fitted engine that has a parameter of that name."""
    if unknown := [name for name in engine_names if name not in engines]:
        raise InvalidRequest(f"There is no engine {unknown[0]!r}. Choose from {', '.join(engines)}.")
    combinations = dict.fromkeys(
        (name, resolve_protocol(engines[name], protocol)) for name in engine_names for protocol in protocols
    )
    parameter_types = [engines[name].parameter_type for name, protocol in combinations if protocol != "starter"]
    parameter_names = {
        field
        for parameter_type in parameter_types + [PaperParameters] * includes_study
        for field in parameter_type.model_fields
    }
    if unused := [name for name in parameter_values if name not in parameter_names]:
        advice = (
            f"Choose from {', '.join(sorted(parameter_names))}."
            if parameter_names
            else "Nothing is fitted: see --protocol."
        )
        raise InvalidRequest(f"There is no parameter {unused[0]!r} to set. {advice}")
    entries = [
        PlanEntry(
            engines[name],
            _build_parameters(engines[name].parameter_type, parameter_values),
            protocol,
            _get_profile(engines[name]),
        )
        for name, protocol in combinations
    ]
    return Plan(entries, _build_parameters(PaperParameters, parameter_values) if includes_study else None)


def _get_profile(engine: Engine[Any]) -> AcquisitionProfile:
    starter = engine.load_starter_model()
    return AcquisitionProfile(starter.uses_color, starter.has_deep_features) if starter else AcquisitionProfile()


def _build_parameters[P: Parameters](parameter_type: type[P], parameter_values: Mapping[str, Any]) -> P:
    try:
        return parameter_type(
            **{name: value for name, value in parameter_values.items() if name in parameter_type.model_fields}
        )
    except ValidationError as error:
        raise InvalidRequest(
            f"Cannot use these parameters. {format_validation_errors(error.errors(), 'together')}"
        ) from None
