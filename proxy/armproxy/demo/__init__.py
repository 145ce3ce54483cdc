"""Plays each known failure against the simulator, without the proxy and with it."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from armproxy.api import Response
from armproxy.config.catalog import Catalog
from armproxy.demo import scenes
from armproxy.testing import Harness, Record


@dataclass(frozen=True)
class Result:
    good: bool
    """Whether the user got what they needed: the change, or an error that says what to do."""
    text: str

    @classmethod
    def of(cls, response: Response, success: str) -> "Result":
        if error := response.error:
            cause = (error.causes or (error,))[0]
            return cls(False, ": ".join(filter(None, (cause.code, cause.message))))
        return cls(True, success)


@dataclass(frozen=True)
class Scene:
    """Each module in `demo/scenes/` lists its own in SCENES."""

    rule: str
    title: str
    story: Callable[[Harness], Awaitable[Result]]
    """Does the same with and without rules, and judges only by what Azure says and holds."""
    order: int = 100
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What stands under `[rules.ID]`."""


@dataclass(frozen=True)
class Showing:
    direct: Result
    proxied: Result
    decisions: list[Record]

    @property
    def repaired(self) -> bool:
        return self.proxied.good and not self.direct.good


def all_scenes() -> list[Scene]:
    modules = (f"{scenes.__name__}.{found.name}" for found in pkgutil.iter_modules(scenes.__path__))
    found = [scene for name in modules for scene in importlib.import_module(name).SCENES]
    return sorted(found, key=lambda scene: scene.order)


async def play(scene: Scene) -> Showing:
    proxy = Harness(*Catalog.installed().build({scene.rule: scene.settings}, "the demo"))
    return Showing(await scene.story(Harness()), await scene.story(proxy), proxy.decisions)
