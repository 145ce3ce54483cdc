"""`armproxy rules try`"""

import asyncio
import difflib
import sys
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, get_args

import click
import msgspec

from armproxy.api import Request, Response, Rule, UnreadableError, dumps, loads
from armproxy.cli import options
from armproxy.errors import SettingsError, unknown
from armproxy.protocol.clouds import Hosts
from armproxy.protocol.documents import MAX_BYTES
from armproxy.protocol.text import one_line
from armproxy.toml_rules.table import Method

if TYPE_CHECKING:
    from armproxy.testing import Record, Trial

_COLOURS = {"+": "green", "-": "red"}
_MAX_DIFF_LINES = 5000


class _Json(click.ParamType[Any]):
    """JSON as it stands, `@FILE`, or `@-` for standard input."""

    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        data = value.encode(errors="replace")
        try:
            if value.startswith("@"):
                with click.open_file(value[1:], "rb") as stream:
                    data = stream.read(MAX_BYTES + 1)
            return loads(dumps(loads(data)))
        except OSError as error:
            self.fail(f"{value[1:]}: {error.strerror}.")
        except (UnreadableError, TypeError) as error:
            self.fail(f"{error}. Give JSON in quotes, or a UTF-8 file as @FILE.")


@click.command("try")
@click.argument("method", metavar="METHOD", type=click.Choice(get_args(Method), False))
@click.argument("url")
@click.option("--body", type=_Json(), help="The request's body: JSON, @FILE, or @- for input.")
@click.option("--header", "headers", multiple=True, metavar="NAME:VALUE", help="Repeatable.")
@click.option("--existing", type=_Json(), help="The resource that exists at the URL now.")
@click.option("--status", type=click.IntRange(200, 599), help="The status of Azure's reply.")
@click.option("--reply", type=_Json(), help="The body of Azure's reply.")
@click.option("--error-code", metavar="CODE", help="Reply with an error that has this code.")
@click.option("--rule", "only", multiple=True, metavar="ID", help="Only this rule. Repeatable.")
@options.rule_options
def try_command(method: str, url: str, body: Any, **flags: Any) -> None:
    """Show what the rules decide for a request. Nothing is sent: Azure is simulated.

    URL is an ARM path with its api-version, or a whole ARM or Graph URL.
    """
    from armproxy.testing import Harness, try_call

    _check_url(url)
    rules = _chosen(options.configure(flags).rules, flags["only"])
    headers, reply = _headers(flags["headers"]), _reply(flags)

    async def attempt() -> tuple[Request, "Trial", list["Record"]]:
        harness = Harness(*rules)
        trial = await try_call(
            harness, method, url, body, headers=headers, existing=flags["existing"], reply=reply
        )
        return harness.build(method, url, body, headers), trial, harness.events("rule_error")

    request, trial, failures = asyncio.run(attempt())
    for line in _decision_lines(trial.decisions, failures):
        click.echo(one_line(line))
    click.echo()
    for line in _sent_lines(request, trial.sent):
        click.secho(one_line(line), fg=_COLOURS.get(line[:1]))
    error = trial.response.error
    said = f" {error.code}: {error.message}" if error else "."
    click.echo(one_line(f"The client gets {trial.response.status}{said}"))
    sys.exit(bool(failures))


def _check_url(url: str) -> None:
    link = Request("GET", "/").link(url) if "://" in url else None
    if not (url.startswith("/") or (link and Hosts().service_of(link[0]))):
        raise SettingsError(
            "The URL must be an ARM path such as /subscriptions/…, or an https URL of ARM or Graph."
        )


def _chosen(rules: list[Rule], only: tuple[str, ...]) -> list[Rule]:
    by_id = {rule.id: rule for rule in rules}
    wanted = dict.fromkeys(map(str.lower, only))
    for rule_id in wanted:
        if rule_id not in by_id:
            raise unknown("enabled rule", rule_id, by_id, "--rule")
    return [by_id[rule_id] for rule_id in wanted or by_id]


def _headers(given: tuple[str, ...]) -> dict[str, str]:
    parts = [header.partition(":") for header in given]
    plain = all(header.isascii() and header.isprintable() for header in given)
    if not (plain and all(colon and name.strip() for name, colon, _ in parts)):
        raise SettingsError("--header: write it in ASCII as NAME:VALUE.")
    return {name.strip(): value.strip() for name, _, value in parts}


def _reply(flags: dict[str, Any]) -> Response | None:
    status, body, code = flags["status"], flags["reply"], flags["error_code"]
    if code and body is not None:
        raise SettingsError("Give --reply or --error-code, not both.")
    if code:
        return Response.of_error(status or 400, one_line(code), "Azure's message.")
    if status is None and body is None:
        return None
    return Response.of(status or (400 if Response.of(200, body).get("/error") else 200), body)


def _decision_lines(decisions: list["Record"], failures: list["Record"]) -> Iterator[str]:
    if not (decisions or failures):
        yield "No rule decided anything."
    described = Counter(
        (
            f"{record['rule']}: {record['decision']}",
            record["reason"],
            tuple(f"{change['op']} {change['path']}" for change in record["changes"]),
        )
        for record in decisions
    )
    for (head, reason, changes), times in described.items():
        yield f"{head}{f' x {times}' if times > 1 else ''}: {reason}"
        yield from (f"  {change}" for change in changes)
    for failure in failures:
        yield f"{failure['rule']}: failed and was skipped: {failure['error']['message']}"


def _sent_lines(request: Request, sent: Request | None) -> Iterator[str]:
    if sent is None:
        yield "Nothing is sent to Azure."
        return
    before, after = _as_lines(request), _as_lines(sent)
    if before == after:
        yield "The request is sent unchanged."
    elif max(len(before), len(after)) > _MAX_DIFF_LINES:
        yield f"The request is changed, but no diff is made past {_MAX_DIFF_LINES} lines."
    else:
        yield from difflib.unified_diff(before, after, "from the client", "to Azure", lineterm="")
        yield ""


def _as_lines(request: Request) -> list[str]:
    shown = request.headers.without("Authorization", "Host", "Content-Length", "Content-Type")
    body = b"" if request.document is None else msgspec.json.format(dumps(request.document))
    return [
        f"{request.method} {request.target}",
        *(f"{name}: {value}" for name, value in shown),
        *(line.decode() for line in body.splitlines()),
    ]
