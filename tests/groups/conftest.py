import re

import pytest

from harness import group, pool
from harness.groups import Team, member_function


class LocalTeam(Team):
    def __init__(self, server, name):
        super().__init__(server.api, name)
        self.server = server

    def declare(self, **spec):
        self.server.apply_now(group(self.name, **spec))
        return self

    def call(self, member, path="/", function="app"):
        return self.server.call(path, f"{self.name}/{member}", function=function)

    def notes(self, member, note=""):
        answer = self.call(member, f"/{note}")
        assert answer.status == 200, answer
        return answer.json["notes"]

    def control(self, member, what):
        return self.server.control / f"{self.name}.{member}.{what}"

    def starts(self, member):
        path = self.control(member, "starts")
        return [*map(float, path.read_text().split())] if path.exists() else []


@pytest.fixture(scope="module")
def server(module_up, tmp_path_factory):
    """`app` has state, `tool` has none, and `secret` needs a token and has only a route."""
    control = tmp_path_factory.mktemp("control")
    env = {"CONTROL": str(control)}
    server = module_up(
        pool(warm={"min": 4}),
        member_function(env=env, idleTimeout="200ms"),
        member_function("tool", env=env, state="none", idleTimeout="200ms"),
        member_function("secret", state="none", auth="token", routes=[{"host": "a.example.com"}]),
    )
    server.control = control
    return server


@pytest.fixture
def team(server, request):
    """Not declared yet, and named after its test."""
    name = re.sub("[^a-z0-9]+", "-", request.node.name[-40:].lower()).strip("-")
    team = LocalTeam(server, name)
    team.kin = lambda suffix: LocalTeam(server, f"{name}-{suffix}")
    yield team
    for path in server.control.glob("*.wait"):
        path.unlink()
    for left in server.items("groups"):
        server.api("DELETE", f"/api/v1/groups/default/{left['metadata']['name']}")
