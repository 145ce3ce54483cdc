"""`armproxy demo`"""

import asyncio
import shutil
import sys
import textwrap
from collections import Counter

import click

from armproxy.demo import all_scenes, play
from armproxy.errors import unknown
from armproxy.protocol.text import one_line, shortened


def _show(label: str, colour: str, text: str) -> None:
    width = max(min(shutil.get_terminal_size().columns, 110) - 18, 30)
    lines = textwrap.wrap(
        shortened(one_line(text), 450), width, break_long_words=False, break_on_hyphens=False
    )
    click.echo(click.style(f"  {label:<14}  ", fg=colour) + ("\n" + " " * 18).join(lines))


@click.command()
@click.argument("rule", required=False)
def command(rule: str | None) -> None:
    """Show each repair against a simulated Azure. It needs no account and no network."""
    scenes = all_scenes()
    chosen = [scene for scene in scenes if rule is None or scene.rule == rule.lower()]
    if rule and not chosen:
        raise unknown("rule", rule, {scene.rule for scene in scenes}, "demo")
    repaired = 0
    for scene in chosen:
        showing = asyncio.run(play(scene))
        repaired += showing.repaired
        click.secho(f"{scene.rule}: {scene.title}", bold=True)
        _show("without proxy", "green" if showing.direct.good else "red", showing.direct.text)
        own = [record for record in showing.decisions if record["rule"] == scene.rule]
        counts = Counter(record["decision"] for record in own)
        for decision, count in counts.items():
            reason = next(record["reason"] for record in own if record["decision"] == decision)
            if reason not in showing.proxied.text:
                _show(decision + (f" x {count}" if count > 1 else ""), "yellow", reason)
        _show("with proxy", "green" if showing.proxied.good else "red", showing.proxied.text)
        click.echo()
    click.echo(f"{repaired} of {len(chosen)} failures repaired or explained, against a simulator.")
    click.echo("On your own stack: armproxy run --mode observe -- terraform apply")
    sys.exit(repaired < len(chosen))
