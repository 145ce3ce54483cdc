"""The report as one page, with nothing to fetch. Its one script filters the timeline."""

import base64
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from armproxy.reports import account, model, wording

_STEPS = (0.1, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200)
_DAY = 86400
_MAX_TICKS = 6


class Bar(NamedTuple):
    """Lengths are percentages of the axis."""

    left: float
    waiting: float
    running: float


@dataclass(frozen=True)
class Chart:
    """Runs can lie days apart, so each has an axis of its own."""

    run: str
    calls: list[model.Row]
    length: float
    ticks: list[tuple[float, str]]

    def groups(self) -> Iterator[list[model.Row]]:
        """The calls about one address or resource, in the order of the first of each."""
        grouped: dict[str, list[model.Row]] = {}
        for call in self.calls:
            grouped.setdefault(call.address or call.path.lower(), []).append(call)
        return iter(grouped.values())

    def bar(self, call: model.Row) -> Bar:
        has_waited = was_held(call) or call.reply_seconds < call.seconds
        waiting = min(call.reply_seconds, call.seconds) if has_waited else 0
        left = (call.start - self.calls[0].start).total_seconds()
        return Bar(self._share(left), self._share(waiting), self._share(call.seconds - waiting))

    def _share(self, seconds: float) -> float:
        return round(100 * seconds / self.length, 3)


def was_held(call: model.Row) -> bool:
    return any(repair.endswith((": queue", ": retry")) for repair in call.repairs)


def render(report: model.Report) -> Iterator[str]:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )

    # The timeline's rows use filters and tests, which cost far less than a call.
    environment.filters |= {"bar": Chart.bar}
    environment.filters |= {"name": wording.name, "duration": wording.duration}
    environment.tests["held"] = was_held
    by_run: dict[str, list[model.Row]] = {}
    for call in report.calls:
        by_run.setdefault(call.run, []).append(call)
    script = (files(__package__) / "templates" / "filter.js").read_text(encoding="utf-8")
    return environment.get_template("report.html").generate(
        report=report,
        charts=[_chart(run, calls) for run, calls in by_run.items()],
        account=account,
        words=wording,
        outcomes=dict.fromkeys(call.outcome for call in report.calls),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _chart(run: str, calls: list[model.Row]) -> Chart:
    ends = ((call.start - calls[0].start).total_seconds() + call.seconds for call in calls)
    length = max(*ends, 0.1)
    whole_days = (length // (_MAX_TICKS * _DAY) + 1) * _DAY
    step = next((step for step in _STEPS if length / step <= _MAX_TICKS), whole_days)
    moments = [index * step for index in range(_MAX_TICKS) if index * step < 0.92 * length]
    ticks = [(round(100 * at / length, 3), _tick(at, step)) for at in moments]
    return Chart(run, calls, length, ticks)


def _tick(seconds: float, step: float) -> str:
    size, unit = (3600, "h") if step >= 3600 else (60, "min") if step >= 60 else (1, "s")
    return f"{seconds / size:g} {unit}"
