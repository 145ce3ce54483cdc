"""Hands a report to GitHub Actions or Azure Pipelines.

Both read commands from standard error too, so standard output stays with the user's command.
"""

import os
import tempfile
from collections.abc import Callable
from typing import TYPE_CHECKING

from armproxy.output import emit, say
from armproxy.protocol.text import one_line

if TYPE_CHECKING:
    from armproxy.reports.ci import Report

MAX_ANNOTATIONS = 10
"""Of each level, which is as many as GitHub shows for a step."""


def github_command(command: str, text: str) -> str:
    return f"::{command}::{_escaped(text, '%25')}"


def _azure_command(command: str, text: str) -> str:
    return f"##vso[{command}]{_escaped(text, '%AZP25')}"


def _escaped(text: str, percent: str) -> str:
    return "%0A".join(one_line(line).replace("%", percent) for line in text.split("\n"))


def _texts(report: "Report", level: str) -> list[str]:
    return [a.text for a in report.annotations if a.level == level][:MAX_ANNOTATIONS]


def _to_github(report: "Report") -> None:
    for level in ("error", "warning", "notice"):
        for text in _texts(report, level):
            emit(github_command(f"{level} title=armproxy", text))
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "ab") as summary:
            summary.write(f"\n\n{report.markdown}".encode())


def _to_azure_pipelines(report: "Report") -> None:
    for level in ("error", "warning"):
        for text in _texts(report, level):
            emit(_azure_command(f"task.logissue type={level}", f"armproxy: {text}"))
    # The agent uploads the file later, and empties its own temporary folder after the job.
    with tempfile.NamedTemporaryFile(
        prefix="armproxy-", suffix=".md", dir=os.environ.get("AGENT_TEMPDIRECTORY"), delete=False
    ) as summary:
        summary.write(report.markdown.encode())
    emit(_azure_command("task.uploadsummary", summary.name))


def _service() -> Callable[["Report"], None] | None:
    if os.environ.get("GITHUB_ACTIONS") == "true":
        return _to_github
    return _to_azure_pipelines if os.environ.get("TF_BUILD", "").lower() == "true" else None


def is_listening() -> bool:
    return _service() is not None


def publish(report: "Report") -> None:
    """A summary that cannot be written does not change how the step ends."""
    try:
        if service := _service():
            service(report)
    except OSError as error:
        say(f"The job summary could not be written: {error.strerror}.", "warning")
