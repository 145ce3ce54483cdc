import pytest

from armproxy.simulate.blame import causes_in

HOST = 'Error: Get "https://api.example.com/user": tls: x509: certificate is valid for others'
READ = "ERROR: The expression '[reference('certificate').fqdn]' is not valid: there is no property"


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (HOST, "it reaches no real host, such as api.example.com"),
        (f"{READ}. See api.example.com.", "its reply lacks something that Azure's would have"),
        ("Error: Plugin did not respond", "its reply lacks something that Azure's would have"),
        ('Error: "The simulator does not imitate GET a.b/c."', "it does not imitate GET a.b/c"),
        ("Error: `sku` is wrong\n with azurerm_a.b\narmproxy: a 404 does not count", None),
        ("ERROR: The expression '[variables('a').b]' is not valid: there is no property", None),
        ("Warning: Plugin did not respond", None),
    ],
)
def test_only_a_sign_in_the_error_itself_blames_the_simulator(output, cause):
    assert causes_in(output, {"api.example.com"}) == ([cause] if cause else [])
