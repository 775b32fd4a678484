import pytest

from harness import function, pool


@pytest.fixture(scope="module")
def server(module_up):
    """Two namespaces, three functions and four seats."""
    server = module_up(
        pool(),
        function(),
        function("other", routes=[{"prefix": "/other"}], direct=True),
        pool(namespace="staging", warm={"min": 0}),
        function(namespace="staging"),
    )
    for name, tenant in (
        ("app", "acme"),
        ("app", "Zoë & co/1"),
        ("other", "acme"),
        ("app.staging", "acme"),
    ):
        assert server.call("/?print=hello", tenant, function=name).status == 200
    return server
