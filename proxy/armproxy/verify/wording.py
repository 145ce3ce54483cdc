"""The plan that is shown first, and the result as Markdown for an issue."""

from collections.abc import Sequence
from importlib.metadata import version

from armproxy.verify.assumptions import Assumption
from armproxy.verify.runner import Results, Verdict
from armproxy.verify.scratch import PREFIX

MAY_STAY = (
    "These can stay behind: the group NetworkWatcherRG and its watcher, which Azure can make for a "
    "region's first network; and PIM's history of the grant, which ends by itself within an hour."
)


def plan(assumptions: Sequence[Assumption]) -> str:
    made = dict.fromkeys(thing for assumption in assumptions for thing in assumption.creates)
    checked = (assumption for assumption in assumptions if not isinstance(assumption.check, str))
    return "\n".join(
        [
            f"The checks need one new resource group, {PREFIX}<random>, and create in it:",
            *(f"- {thing}" for thing in made),
            "All of it is free, and the group is deleted at the end.",
            MAY_STAY,
            "They check these assumptions:",
            *(f"- {assumption.id}: {assumption.statement}" for assumption in checked),
        ]
    )


def result(results: Results, cloud: str) -> str:
    counts = ", ".join(f"{verdict}: {results.count(verdict)}" for verdict in Verdict)
    left = f"The scratch group may be left. {results.left}"
    return "\n".join(
        [
            f"### armproxy verify {version('armproxy')}, {cloud} cloud",
            "",
            "| Check | Assumption | Result | Reason |",
            "|---|---|---|---|",
            *(
                f"| {assumption.id} | {assumption.statement} | {verdict} | {seen} |"
                for assumption, verdict, seen in results.rows
            ),
            "",
            f"{counts.capitalize()}. {left if results.left else 'No scratch group is left.'}",
        ]
    )
