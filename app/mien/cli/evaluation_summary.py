"""The tables that `mien evaluate` prints."""

from mien.cli.output import format_count, print_line, print_table
from mien.evaluation.error_rates import MIN_PERSON_COUNT
from mien.evaluation.report import format_interval, format_percent
from mien.evaluation.results import Accuracy, Report, Run, SearchRate

_HINDSIGHT_FPIR = "0.01"  # A key of `Run.fnir_at_fpir`.


def print_summary(report: Report) -> None:
    print_line(f"{report.people} people, {report.enrolled} gallery images and {report.probes} probes.")
    print_line(
        f"{format_count(len(report.failures), 'image')} failed, "
        f"{format_count(len(report.skipped), 'other file')} skipped."
    )
    _print_service_rates(report.runs)
    for run in report.runs:
        if run.service.groups:
            _print_group_rates(run)
    _print_hindsight_rates(report.runs)
    if report.study:
        print()
        rows = [
            [step.stage, *(format_percent(result.rate) for result in step.rank1.values())]
            for step in report.study.ladder
        ]
        print_table(["Stage", *report.study.ladder[0].rank1], rows)
    print()


def _print_service_rates(runs: list[Run]) -> None:
    print(
        f"\nWhat the service would answer at a target FPIR of {100 * runs[0].service.target_fpir:g}% (95% intervals):"
    )
    rows = [
        [
            run.engine,
            run.protocol,
            _format_rate(run.service.matched),
            format_percent(run.service.wrongly_matched.rate),
            format_percent(run.service.refused.rate),
            _format_rate(run.service.fpir),
        ]
        for run in runs
    ]
    print_table(["Engine", "Protocol", "Matched", "Wrongly matched", "Refused", "FPIR"], rows)


def _print_group_rates(run: Run) -> None:
    print(f"\nBy group, for {run.engine}, {run.protocol}:")
    rows = [
        [group.attribute, group.value or "(no value)", group.people, *map(_format_group_rate, (group.fpir, group.fnir))]
        for group in run.service.groups
    ]
    print_table(["Attribute", "Value", "People", "FPIR", "FNIR"], rows)
    if any(group.fpir.is_too_small or group.fnir.is_too_small for group in run.service.groups):
        print(f"* The group is too small to compare: this rate comes from fewer than {MIN_PERSON_COUNT} people.")


def _print_hindsight_rates(runs: list[Run]) -> None:
    print("\nRanking, and a threshold chosen in hindsight, which the service cannot know:")
    rows = [
        [run.engine, run.protocol, _format_rate(run.rank1), format_percent(run.fnir_at_fpir[_HINDSIGHT_FPIR])]
        for run in runs
    ]
    print_table(["Engine", "Protocol", "Rank-1", "Hindsight FNIR at 1% FPIR"], rows)


def _format_rate(result: SearchRate | Accuracy) -> str:
    return format_percent(result.rate) + (f" ({format_interval(result.interval)})" if result.interval else "")


def _format_group_rate(result: SearchRate) -> str:
    return _format_rate(result) + (" *" if result.is_too_small else "")
