import re

from harness import function, pool, until

CODE = {"inline": "app = None"}


def warnings(server):
    return re.findall(r"warning: listening on 0.0.0.0, .* can call (.*) as any", server.output)


def test_beyond_loopback_each_open_function_is_named_once_whenever_it_comes(up):
    guarded = function("guarded", code=CODE, auth="token")
    resources = pool(warm={"min": 0}), function(code=CODE), guarded
    server = up(*resources, arguments=["--host", "0.0.0.0", "--workers", "2", "--no-watch"])
    until(lambda: warnings(server) == ['"app"'])

    server.apply_now(function(code=CODE, timeout="5s"), function("guarded", code=CODE))
    until(lambda: warnings(server) == ['"app"', '"guarded"'])

    server.apply_now(*(function(f"f{number}", code=CODE) for number in range(8)))
    until(lambda: warnings(server)[2:] == ['"f0", "f1", "f2", "f3", "f4" and 3 more'])
    assert '"auth: token"' in server.output


def test_on_loopback_nothing_is_said(up):
    server = up(pool(), function())
    assert server.call().status == 200

    assert server.stop() == 0
    assert "listening on" not in server.output
