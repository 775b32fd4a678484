import pytest


@pytest.fixture
def evaluate(server):
    """The value of a Python expression inside an instance of the console app."""

    def ask(expression, tenant=None, function="app", server=server, **options):
        answer = server.call(
            tenant=tenant, function=function, method="POST", body=expression.encode(), **options
        )
        assert answer.status == 200, answer
        return answer.json

    return ask


@pytest.fixture
def logs(server):
    """What a function's instances have printed."""

    def read(function):
        answer = server.api("GET", f"/api/v1/logs?function={function}")
        assert answer.status == 200, answer
        return answer.body.decode()

    return read
