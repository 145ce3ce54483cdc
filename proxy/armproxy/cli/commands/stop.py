"""`armproxy stop`"""

import sys
from pathlib import Path

import click

from armproxy.cli import ci_services, options
from armproxy.output import say
from armproxy.reports.ci import Annotation, Report
from armproxy.sidecar.detached import Detached

_HURRY_TIME = 15
_DIED = "The proxy had died before it was stopped. The audit log has what it did until then."


@click.command()
@options.option("--ca-dir", type=options.FOLDER, required=True, help="The proxy's --ca-dir.")
@options.option(
    "--timeout",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Cut off calls and --follow after this long. Default: let them finish.",
)
@options.ci_report
def command(ca_dir: Path, timeout: float | None, ci_report: bool) -> None:
    """Drain a `serve --detach`, print its summary, and exit as it did."""
    report = Detached(ca_dir).stop(timeout, _HURRY_TIME)
    if report is None:
        say(f"error: {_DIED}")
        report = Report(True, f"### armproxy\n\n{_DIED}\n", [Annotation("error", _DIED)])
    if ci_report:
        ci_services.publish(report)
    sys.exit(int(report.failed))
