"""The edit, its inverse, and the search for references."""

import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armproxy import dumps, loads
from armproxy_rules.pim import data_flow
from armproxy_rules.pim.access import Kind
from armproxy_rules.pim.references import Reading, reading_in
from armproxy_rules.pim.templates import with_skips
from armproxy_rules.templates.modules import UntouchableError
from armproxy_rules.templates.skips import without_skips
from tests.rules.pim.kit import ACTIVE, ELIGIBLE, declared, escaped, may_read_pim, module, name, url

NAMES = [name(number) for number in range(3)]
EVERY_NAME = dict.fromkeys(Kind, NAMES)

# Pieces of the edit itself are what could confuse its inverse.
pieces = st.sampled_from(
    [
        *("if(", "true()", ", not(contains(createArray('", "absent'", f", '{name(1)}'"),
        *("), toLower(", "))), false())", "'", "]", "\n", " "),
    ]
)
expressions = st.lists(pieces | st.text(max_size=3), max_size=8).map(
    lambda parts: f"[ {''.join(parts)}]"
)
conditions = st.dictionaries(
    st.sampled_from(["condition", "Condition"]), st.booleans() | expressions, max_size=1
)
requests = st.builds(
    lambda kind, label, condition: declared(type=kind, name=label) | condition,
    st.sampled_from([ELIGIBLE, ACTIVE.upper(), "Contoso.Things/widgets"]),
    st.sampled_from([*NAMES, name(1).upper(), "it's"])
    | expressions
    | st.just(f"[concat('x', not(contains(createArray('armproxy-v1:true', '{name(1)}'))))]"),
    conditions,
)


def templates_of(resources):
    listed = st.lists(resources, min_size=1, max_size=4)
    keyed = listed.map(lambda items: {f"r{index}": item for index, item in enumerate(items)})
    return st.fixed_dictionaries({"resources": listed | keyed})


templates = templates_of(st.recursive(requests, lambda inner: templates_of(inner).map(module)))
skips = st.fixed_dictionaries({kind: st.sets(st.sampled_from(NAMES)) for kind in Kind})


@given(templates, skips)
def test_the_edit_is_reversible_to_the_byte(template, names):
    template["resources"] = [module(dict(template)), declared(0)]
    edited = loads(dumps(with_skips(template, names | {Kind.ELIGIBLE: {name(0)}})))
    assert edited != template
    assert dumps(without_skips(edited)) == dumps(template)


@given(templates, skips)
def test_the_edit_is_reversible_in_a_variable_too(inner, names):
    inner = escaped({"resources": [module(inner), declared(0, condition="[true()]")]})
    template = {"variables": {"t": inner}, "resources": [module("[variables('t')]")]}
    edited = with_skips(template, names | {Kind.ELIGIBLE: {name(0)}})
    assert edited["variables"]["t"]["resources"][1]["condition"].startswith("[[if(")
    assert dumps(without_skips(edited)) == dumps(template)


@given(templates)
def test_a_template_that_was_not_edited_is_not_restored(template):
    assert dumps(without_skips(template)) == dumps(template)


def test_a_list_of_names_past_arms_limit_is_refused():
    template = {"resources": [declared(name="[variables('n')]")]}
    with_skips(template, {Kind.ELIGIBLE: [name(number) for number in range(600)]})
    with pytest.raises(UntouchableError):
        with_skips(template, {Kind.ELIGIBLE: [name(number) for number in range(620)]})


def reads(expression):
    resources = {
        "grant": declared(copy={"name": "grants"}),
        "site": {"type": "Microsoft.Web/sites"},
        "inner": module({"resources": {"site": declared()}}),
    }
    return may_read_pim({"resources": resources, "outputs": {"o": {"value": f"[{expression}]"}}})


@pytest.mark.parametrize(
    "expression",
    [
        "reference('grant').status",
        "REFERENCE ( 'Grant[0]' )",
        "references('grants')",
        "reference(format('grant[{0}]', copyIndex()))",
        f"reference('{name(1)}')",
        f"reference(subscriptionResourceId('{ELIGIBLE}', 'x'), '2020-10-01')",
        f"listThings(extensionResourceId(resourceId('Microsoft.Web/sites', 'a'), '{ACTIVE}', 'x'))",
        "reference(resourceId(variables('type'), 'x'))",
        "reference(variables('id'))",
        "reference(resourceId('Microsoft.Web/sites', reference('grant').name))",
        "reference(",
    ],
)
def test_a_read_that_may_point_at_a_request_is_found(expression):
    assert reads(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "reference('site').hostName",
        "reference(format('inner[{0}]', 1)).outputs",
        "listKeys(resourceId('Microsoft.Storage/storageAccounts', variables('a')), '2023-01-01')",
        "reference(extensionResourceId(format('/subscriptions/{0}', 'a'), "
        "'Microsoft.Resources/deployments', 'inner'), '2022-09-01').outputs",
        f"resourceId('{ELIGIBLE}', 'x')",
        "concat('it''s reference(x)', parameters('list'), own.listOf(1))",
    ],
)
def test_a_read_of_something_else_is_not(expression):
    assert not reads(expression)


def reading(target, *resources, given=None, **template):
    template["outputs"] = {"o": {"value": f"[reference({target}, '2020-10-01')]"}}
    return reading_in({"resources": [declared(), *resources]} | template, given)


def giving(label, value, **more):
    return module({"resources": [], "outputs": {"id": value}}, label, **more)


def routes(wanted, other):
    """The ways by which `wanted` reaches a read, each with `other` close beside it."""
    pair = {"a": wanted, "b": other}
    variables = {"variables": {"v": pair, "l": [other, wanted], "rows": [pair, pair]}}
    function = {"parameters": [{"name": "x"}], "output": {"value": "[parameters('x')]"}}
    output = "reference(resourceId('Microsoft.Resources/deployments', {}), '1').outputs.id.value"
    loop = {"name": "ids", "count": 1, "input": "[variables('v').a]"}
    return [
        *(
            reading(target, **variables)
            for target in (
                "variables('V')['A']",
                "variables('l')[1]",
                "variables('rows')[copyIndex()].a",
                "tryGet(coalesce(variables('rows'), createArray()), 0, 'a')",
                "last(concat(variables('rows'), createArray())).a",
                "union(variables('v'), createObject('b', variables('v').b)).a",
                "createObject('x', variables('v').a, 'y', variables('v').b).x",
                "if(empty(variables('v').b), variables('v').a, '')",
                "format('{0}/{1}', variables('v').a, uniqueString(variables('v').b))",
            )
        ),
        reading(
            "map(variables('l'), lambda('x', lambdaVariables('x')))[0]", variables={"l": [wanted]}
        ),
        reading("variables('ids')[3]", variables={"v": pair, "copy": [loop]}),
        reading("parameters('p').a", parameters={"p": {"defaultValue": pair}}),
        reading(
            "parameters('p').a", parameters={"p": {}}, given={"parameters": {"p": {"value": pair}}}
        ),
        reading(
            "own.same(variables('v').a)",
            functions=[{"namespace": "own", "members": {"same": function}}],
            **variables,
        ),
        reading(
            output.format("'a'"), giving("a", {"value": wanted}), giving("b", {"value": other})
        ),
        reading(
            output.format("format('a{0}', 0)") + "[0]",
            giving("[format('a{0}', copyIndex())]", {"copy": {"count": 1, "input": wanted}}),
            giving("[format('b{0}', copyIndex())]", {"value": other}),
        ),
        reading(
            "reference('script').outputs.id",
            {"type": "A.B/c", "name": "script", "properties": {"arguments": wanted}},
            {"type": "A.B/c", "name": "other", "properties": {"arguments": other}},
        ),
    ]


def test_a_value_is_followed_to_where_it_is_written_and_no_further():
    network = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/n"
    aimed, unrelated = routes(url(), network), routes(network, url())
    assert aimed == [Reading.STORED] * len(aimed)
    assert unrelated == [Reading.NONE] * len(aimed)


@pytest.mark.parametrize(
    "given",
    [
        {"parametersLink": {"uri": "https://example.invalid/p.json"}},
        {"parameters": {"p": {"reference": {"secretName": "id"}}}},
    ],
)
def test_a_parameter_that_the_body_does_not_show_can_be_a_request(given):
    assert reading("parameters('p')", parameters={"p": {}}, given=given) is Reading.STORED


def test_a_cycle_and_a_deep_expression_end():
    cycle = {"a": "[variables('b').x]", "b": "[variables('a')]"}
    assert reading("variables('a')", variables=cycle) is Reading.NONE
    assert reading("trim(" * 3000 + f"'{url()}'" + ")" * 3000) is Reading.STORED
    itself = {"resources": [module("[variables('t')]"), module("[variables('t')]")]}
    assert reading("'other'", *itself["resources"], variables={"t": itself}) is Reading.NONE


def test_a_template_whose_paths_multiply_is_given_up(monkeypatch):
    monkeypatch.setattr(data_flow, "MAX_STEPS", 20_000)
    members = ", ".join(f"variables('v').k{n}" for n in range(20))
    with pytest.raises(UntouchableError, match="too many to follow"):
        reading("variables('v')", variables={"v": f"[coalesce({members})]"})


@given(
    st.recursive(
        expressions | st.none() | st.integers(),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(
                st.sampled_from(["copy", "input", "value", "name", "p", "members"]),
                inner,
                max_size=3,
            )
        ),
        max_leaves=8,
    )
)
def test_parts_of_a_wrong_shape_are_no_error(junk):
    parts = dict.fromkeys(("parameters", "variables", "functions"), junk)
    target = "concat(parameters('p').p, variables('p')[0], a.b(), reference('inner').outputs.p)"
    inner = module({"outputs": junk}, parameters=junk)
    assert reading(target, inner, given=junk, **parts) in Reading


def chained(size):
    """Each variable uses the one before it twice, and each is read."""
    variables = {
        f"v{n + 1}": f"[concat(variables('v{n}'), variables('v{n}'))]" for n in range(size)
    }
    outputs = {key: {"value": f"[listKeys(variables('{key}'), '1')]"} for key in variables}
    return [module({"variables": variables | {"v0": "x"}, "outputs": outputs})]


def passed_on(size):
    """Each module is given the output of the one before it, and reads it."""
    outputs = {
        "id": {"value": "[parameters('id')]"},
        "o": {"value": "[list(parameters('id'), '1')]"},
    }
    return [
        module(
            {"parameters": {"id": {}}, "outputs": outputs},
            f"m{n + 1}",
            {"id": {"value": f"[reference('m{n}').outputs.id.value]"}},
        )
        for n in range(size)
    ]


def steps(work):
    """Lines of Python run, which unlike seconds are the same on every machine."""
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        with suppress(UntouchableError):
            work()
    finally:
        sys.settrace(earlier)
    return count


@pytest.mark.parametrize(
    "grow",
    [
        lambda n: [declared(name=f"[guid('{i}')]") for i in range(n)],
        lambda n: [module({"resources": [declared()]}) for _ in range(n)],
        chained,
        passed_on,
        lambda n: [declared(tags="[" + "reference(resourceId('A.B/c', " * n + "))" * n + "]")],
    ],
)
def test_ten_times_the_template_is_about_ten_times_the_work(grow):
    def work(size):
        template = {"resources": grow(size)}
        return steps(
            lambda: (may_read_pim(template), without_skips(with_skips(template, EVERY_NAME)))
        )

    assert work(50) < work(500) <= 10.5 * work(50)
