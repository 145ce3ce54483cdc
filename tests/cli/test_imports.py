import asyncio
from pathlib import Path

import pytest
from click.testing import CliRunner

from armproxy.cli import main
from armproxy.stacks.project import Project
from armproxy.testing import GROUP, Harness, LostError
from tests.reports.logs import line, log_of
from tests.rules.faults import NETWORK, always
from tests.stacks.documents import SECRET, create, plan, state

BLOCK = f'import {{\n  to = azurerm_virtual_network.hub\n  id = "{NETWORK}"\n}}\n'
CREATED = line("request", path=NETWORK, status=201, creates=True, fingerprint="f")
ACCEPTED = line("request", path=NETWORK, status=201, creates=True, operation="r-1")
FILES = ("--state", "state", "--plan", "plan")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("state").write_bytes(state())
    Path("plan").write_bytes(plan(create("azurerm_virtual_network.hub", name="hub")))


def imports(log, *flags, code=0):
    result = CliRunner().invoke(main, ["imports", *flags, "-"], input=log, catch_exceptions=False)
    assert result.exit_code == code, result.output
    assert SECRET not in result.output
    return result


async def printed(proxy):
    return await asyncio.to_thread(imports, log_of(proxy), *FILES)


async def test_a_put_after_a_404_gets_its_block():
    proxy = Harness()
    await proxy.send("GET", NETWORK)
    await proxy.send("PUT", NETWORK, {})
    assert (await printed(proxy)).stdout == BLOCK


async def test_an_update_or_a_refused_create_gets_none():
    proxy = Harness()
    await proxy.send("GET", GROUP)
    await proxy.send("PUT", GROUP, {})
    await proxy.send("GET", NETWORK)
    always(proxy, "PUT", 403, "AuthorizationFailed")
    await proxy.send("PUT", NETWORK, {})
    result = await printed(proxy)
    assert (result.stdout, "Nothing to import" in result.stderr) == ("", True)


async def test_a_create_whose_reply_was_lost_is_offered_as_unknown():
    def lose(request, below):
        raise LostError("The connection was lost.")

    proxy = Harness()
    await proxy.send("GET", NETWORK)
    proxy.azure.intercepts.append(lose)
    with pytest.raises(ConnectionError):
        await proxy.send("PUT", NETWORK, {})
    first, _, rest = (await printed(proxy)).stdout.partition("\n")
    assert ("is unknown" in first, rest) == (True, BLOCK)


def test_nothing_that_the_state_has_is_offered():
    Path("state").write_bytes(state(("azurerm_virtual_network", "moved", NETWORK.upper())))
    assert imports(CREATED, *FILES).stdout == ""


@pytest.mark.parametrize("deleted", [NETWORK, GROUP])
def test_nothing_that_was_deleted_since_is_offered(deleted):
    deletion = line("request", 2, method="DELETE", path=deleted)
    assert imports(CREATED + deletion, *FILES).stdout == ""
    assert imports(deletion + CREATED, *FILES).stdout == BLOCK


@pytest.mark.parametrize(
    ("log", "flags", "doubt"),
    [
        (ACCEPTED + line("operation", path=NETWORK, outcome="failed"), FILES, "creation failed"),
        (CREATED, FILES[:2], "address was not found"),
        (line("request", path=NETWORK, status=201, fingerprint="f"), FILES, "Check whose it is"),
        (
            CREATED + line("address", path=NETWORK, orphan=True, address="a.b\n}"),
            FILES[:2],
            "address",
        ),
    ],
)
def test_a_block_that_needs_a_look_is_commented_out(log, flags, doubt):
    lines = imports(log, *flags).stdout.splitlines()
    assert (doubt in lines[0], {one[0] for one in lines}, len(lines)) == (True, {"#"}, 5)


def test_the_log_is_enough_where_its_run_found_the_address():
    address = {"path": NETWORK, "address": "azurerm_virtual_network.hub"}
    result = imports(CREATED + line("address", orphan=True, **address))
    assert (result.stdout, "No state was found here" in result.stderr) == (BLOCK, True)
    assert imports(CREATED + line("address", **address)).stdout == ""


@pytest.fixture
def project(monkeypatch):
    """A project in the working folder, whose tool is never run."""
    here = Project.of("terraform", ["terraform", "apply"], Path.cwd(), {})
    monkeypatch.setattr("armproxy.imports.finding.folder_project", lambda *_: here)
    return here


def test_what_another_stack_holds_or_lost_is_never_an_active_block(project):
    def printed_after(**fields):
        return imports(
            CREATED + line("address", path=NETWORK, address="a.b", **fields), *FILES
        ).stdout

    assert printed_after(stack="other") == ""
    assert printed_after(stack="other", orphan=True).startswith("# A run in another folder")
    assert (
        printed_after(stack=project.stack, orphan=True)
        == printed_after(stack=project.stack)
        == BLOCK
    )


def test_a_delete_that_failed_deleted_nothing():
    deletion = line("request", 2, method="DELETE", path=NETWORK, status=202, operation="2")
    deletion += line("operation", 2, method="DELETE", path=NETWORK, outcome="failed")
    assert imports(CREATED + deletion, *FILES).stdout == BLOCK


def test_an_address_that_now_holds_another_resource_is_not_offered():
    Path("state").write_bytes(state(("azurerm_virtual_network", "hub", NETWORK + "2")))
    assert "to = TYPE.NAME" in imports(CREATED, *FILES).stdout


def test_a_log_of_the_first_release_has_only_the_status_to_go_by():
    assert imports(line("request", path=NETWORK, status=201), *FILES).stdout == BLOCK


def test_a_name_is_never_evaluated():
    log = line("request", path=f"{GROUP}/providers/A.B/c/$%7Bfile(%22x%22)%7D%0A", status=201)
    assert '/c/$${file(\\"x\\")}\\U0000000a"' in imports(log, *FILES).stdout


@pytest.mark.parametrize(
    ("log", "flags", "message"),
    [
        (CREATED, (), "No state was found."),
        (CREATED, ("--state", "notes"), "notes: it is not valid JSON"),
        (CREATED, ("--state", "state", "--plan", "notes"), "notes: it is not valid JSON"),
        (b"Buy milk.", FILES, "No line is an audit record"),
    ],
)
def test_bad_input_gets_a_message(log, flags, message):
    Path("notes").write_text(SECRET)
    assert message in imports(log, *flags, code=2).stderr
