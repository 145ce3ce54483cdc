import pytest

from armproxy.cli.client_environment import without_registration

NONE = {"ARM_RESOURCE_PROVIDER_REGISTRATIONS": "none"}


@pytest.mark.parametrize(
    ("source", "environment", "added"),
    [
        ("features {}", {}, NONE),
        ("# skip_provider_registration = true", {}, NONE),
        ("skip_provider_registration = false", {}, NONE),
        ("\ufeff\r\n  skip_provider_registration   = true\r\n", {}, {}),
        ("skip_provider_registration = var.skip", {}, {}),
        ("", {"ARM_SKIP_PROVIDER_REGISTRATION": "True"}, {}),
        ("", {"ARM_RESOURCE_PROVIDER_REGISTRATIONS": "core"}, {}),
    ],
)
def test_the_variable_is_set_unless_it_would_clash(source, environment, added, tmp_path):
    (tmp_path / "stack").mkdir()
    (tmp_path / "stack" / "main.tf").write_bytes(source.encode())
    assert without_registration(["terraform", f"-chdir={tmp_path}", "plan"], environment) == added
