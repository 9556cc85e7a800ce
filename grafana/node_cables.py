"""The node dashboard's row of cables and jobs, and what keeps either from being known."""

from grafana import cables, jobs
from grafana.columns import Column
from grafana.panels import Panel, listing
from grafana.queries import labelled, of
from mlx_exporter.jobs.usage import BLIND_SPOTS

_SURVEY_PROBLEMS = {
    "missing": "The survey file does not exist.",
    "unreadable": "The survey file cannot be read.",
    "damaged": "The survey file is damaged, or from a newer release.",
    "stale": "The survey is old, so cables may have moved. Light and errors are not shown.",
}


def cable_panels() -> list[Panel]:
    return [
        cables.of_host(16),
        jobs.of_host(8),
        jobs.stuck_queue_pairs(8),
        _gaps(13),
        cables.survey_age(3),
        cables.errors_after_fec(7),
        cables.light(11),
        cables.error_ratios(6),
    ]


def _gaps(width: int) -> Panel:
    failed = f"{of('mlx_survey_tool_success')} == 0"
    problems = " or ".join(
        labelled(f"group by (problem) ({series})", source=source)
        for source, series in (
            ("job lookup", of("mlx_job_lookup_problem")),
            ("survey", of("mlx_survey_problem")),
            ("survey", f'label_replace({failed}, "problem", "$1 failed", "tool", "(.*)")'),
        )
    )
    return listing(
        "Why jobs or cables may be missing",
        "While anything is listed, the panels of this row may be incomplete or out of date. A "
        "lookup that is switched off, or a survey that was never set up, is not listed. Needs job "
        "lookup or the survey.",
        {
            "source": Column("Source", width=100),
            "problem": Column("Problem", width=140),
            "meaning": Column(
                "Meaning",
                names=BLIND_SPOTS | _SURVEY_PROBLEMS,
                fallbacks={"^.* failed$": "The tool is missing, or did not answer for some port."},
            ),
        },
        {f'label_join({problems}, "meaning", "", "problem")': None},
        absent="None reported",
        width=width,
        height=5,
    )
