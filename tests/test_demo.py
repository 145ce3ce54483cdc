import pytest

from armproxy.config.catalog import Catalog
from armproxy.demo import all_scenes, play


@pytest.mark.parametrize("scene", all_scenes(), ids=lambda scene: scene.title)
async def test_a_scene_fails_without_the_proxy_and_its_rule_mends_it(scene):
    showing = await play(scene)
    assert (showing.direct.good, showing.proxied.good) == (False, True)
    assert scene.rule in {record["rule"] for record in showing.decisions}


def test_every_built_in_rule_has_a_scene():
    assert {scene.rule for scene in all_scenes()} == Catalog.installed().classes.keys()
