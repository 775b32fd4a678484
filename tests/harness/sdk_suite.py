"""The SDK's tests. A module imports them all and gives them a `client` with a function `sandbox`.

Their commands need only busybox and Python, which is all that the lab's image has.
"""

import asyncio
import hashlib
import http.client
import io
import os
import signal
from urllib.parse import urlsplit

import pytest
from websockets.sync.client import connect

import hotseat
from harness.manifests import function, pool
from harness.waiting import until

# Answers with what it got, streams for as long as it is told to, and echoes one WebSocket message.
SERVER = """
import base64, hashlib, json, os, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            proof = hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
            self.wfile.write(
                b"HTTP/1.1 101 OK\\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\n"
                b"Sec-WebSocket-Accept: %b\\r\\n\\r\\n" % base64.b64encode(proof))
            size, mask = self.rfile.read(2)[1] & 127, self.rfile.read(4)
            text = bytes(b ^ mask[i % 4] for i, b in enumerate(self.rfile.read(size))).upper()
            self.wfile.write(bytes([0x81, size]) + text + b"\\x88\\x02\\x03\\xe8")
            return
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.send_response(201)
        self.send_header("Service-Worker-Allowed", "/")
        self.end_headers()
        self.wfile.write(json.dumps([self.command, self.path, len(body)]).encode() + b"\\n")
        while self.path == "/stream" and not os.path.exists("stream-ends"):
            time.sleep(0.02)
    do_POST = do_GET
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""
ECHO = """
async def app(scope, receive, send):
    if scope["type"] == "http":
        body = (await receive())["body"]
        tenant = dict(scope["headers"])[b"x-hotseat-tenant"]
        await send({"type": "http.response.start", "status": 418})
        await send({"type": "http.response.body", "body": b'["%b", %b]' % (tenant, body)})
"""


@pytest.fixture(scope="module")
def box(client):
    with client.sandbox("chat/42 é") as box:
        yield box


@pytest.fixture(scope="module")
def port(box):
    server = box.start(["python", "-c", SERVER])
    return int(until(lambda: server.output().stdout.endswith("\n") and server.output().stdout))


def runs(box, pid):
    return box.run(f"grep -q '^State:.[^Z]' /proc/{pid}/status").exit_code == 0


def fetch(url, method="GET", body=None):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    connection.request(method, url.removeprefix(f"http://{parts.netloc}"), body)
    return connection.getresponse()


def test_a_command_gets_input_folder_and_variables_and_gives_both_outputs_and_its_status(box):
    box.files.mkdir("deep/er")
    line = 'cat; basename "$PWD"; echo "$A $HOTSEAT_TENANT" >&2; exit 3'

    result = box.run(line, input="in ", cwd="deep/er", env={"A": "b"})

    assert result == hotseat.Result(3, "in er\n", "b chat/42 é\n", False, False)
    assert box.run(["echo", "$A", "*"]).stdout == "$A *\n"
    assert box.run("kill -TERM $$").exit_code == 143
    assert box.run("cat", input=b"x" * 900_000).stdout == "x" * 900_000
    with pytest.raises(hotseat.NotFound, match="no-such-program"):
        box.run(["no-such-program"])
    with pytest.raises(hotseat.BadRequest, match="timeout"):
        box.run("true", timeout=-1)


def test_output_is_bounded_unless_it_is_streamed(box):
    line = "head -c 5000000 /dev/zero; echo end >&2"

    result = box.run(line, max_output=10)

    assert result == hotseat.Result(0, "\0" * 10, "end\n", True, False)
    assert sum(len(chunk.data) for chunk in box.stream(line)) == 5_000_004
    background = box.start(line)
    until(lambda: background.poll() == 0)
    kept = background.output()
    assert kept.truncated
    assert kept.stderr == "end\n"
    assert 0 < len(kept.stdout) <= 256 * 1024


def test_output_arrives_while_the_command_runs_and_closing_the_stream_ends_it(box):
    with box.stream("echo first; read word; echo $word; sleep 600", open_input=True) as stream:
        assert next(stream).text == "first\n"
        stream.process.write("second\n")
        assert next(stream).text == "second\n"
    until(lambda: not runs(box, stream.process.pid))


def test_a_timeout_ends_even_a_daemon_of_the_command_and_nothing_else(box):
    bystander = box.start("sleep 600")
    line = "(env -i setsid sh -c 'echo $$; exec sleep 600' &); sleep 600"

    seconds = 0.25
    while not (result := box.run(line, timeout=seconds)).stdout:
        seconds *= 2

    assert (result.timed_out, result.exit_code) == (True, 137)
    until(lambda: not runs(box, int(result.stdout)), 10)
    assert bystander.poll() is None
    bystander.kill()


def test_a_command_returns_although_what_it_left_running_holds_its_output(box):
    pid = int(box.run("sleep 600 & echo $!").stdout)

    assert runs(box, pid)


def test_a_background_process_is_found_again_fed_and_signalled(client, box):
    started = box.start("tr a-z A-Z")
    found = client.sandbox(box.tenant).process(started.id)

    assert started.id in [process.id for process in box.processes()]
    assert found.write("quiet", close=True)
    assert found.wait() == hotseat.Result(0, "QUIET", "", False, False)
    assert not found.write("more")
    sleeper = box.start(["sleep", "600"])
    sleeper.signal(signal.SIGINT)
    assert sleeper.wait().exit_code == 130
    with pytest.raises(hotseat.NotFound):
        box.process("none")


def test_a_terminal_has_a_size_and_turns_control_c_into_a_signal(box):
    shell = box.start("stty size; read _; stty size; exec sleep 600", terminal=(30, 100))
    until(lambda: "30 100" in shell.output().stdout)
    shell.resize(40, 120)
    shell.write("\n")
    until(lambda: "40 120" in shell.output().stdout)
    until(lambda: box.files.read(f"/proc/{shell.pid}/cmdline").startswith("sleep"))

    shell.write("\x03")

    assert shell.wait().exit_code == 130


def test_the_interpreter_keeps_variables_and_gives_output_values_and_tracebacks(box):
    assert box.python("x = 41").text is None
    cell = box.python("import os, sys\nprint('a')\nos.system('echo b >&2')\n{'x': (x + 1,)}")
    failed = box.python("def f():\n    return 1 / 0\nf()")

    assert (cell.stdout, cell.stderr, cell.error) == ("a\n", "b\n", None)
    assert (cell.value, cell.text) == ({"x": [42]}, "{'x': (42,)}")
    assert (failed.error.type, failed.error.message) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / 0" in failed.error.traceback
    assert "hotseat" not in failed.error.traceback
    assert box.python("def (").error.type == "SyntaxError"
    assert box.python("sys.exit(1)").error.type == "SystemExit"
    assert box.python("import asyncio\nawait asyncio.sleep(0, x)").value == 41
    assert box.python("asyncio.run(asyncio.sleep(0, 2))").value == 2
    long = box.python("print('y' * 3_000_000)\n'z' * 3_000_000", max_output=5)
    assert (long.stdout, long.truncated, long.value) == ("yyyyy", True, None)
    assert len(long.text) < 300_000


def test_a_cell_that_hangs_is_interrupted_and_one_that_crashes_costs_only_the_variables(box):
    box.python("kept = 1")
    hung = box.python("while True: pass", timeout=0.1)
    assert (hung.timed_out, hung.error.type) == (True, "KeyboardInterrupt")
    assert box.python("kept").value == 1

    assert box.python("import os; os.kill(os.getpid(), 9)").error.type == "InterpreterLost"
    assert box.python("kept").error.type == "NameError"
    box.python("import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN)")
    deaf = box.python("time.sleep(600)", timeout=0.1)
    assert (deaf.timed_out, deaf.error.type) == (True, "InterpreterLost")
    box.python("kept = 2")
    box.reset_python()
    assert box.python("kept").error.type == "NameError"


def test_files_are_written_read_listed_and_removed(box):
    big = os.urandom(5_000_000)
    box.files.write("d/sub/big & odd?.bin", io.BytesIO(big))
    box.files.write("d/run.sh", "#!/bin/sh\necho é", mode=0o755)
    box.run("ln -s sub d/link; mkfifo d/pipe")

    assert box.run("d/run.sh").stdout == "é\n"
    assert box.run("sha256sum d/sub/*").stdout.startswith(hashlib.sha256(big).hexdigest())
    assert box.files.read_bytes("d/sub/big & odd?.bin") == big
    assert {entry.path: entry.kind for entry in box.files.list("d", recursive=True)} == {
        "link": "link",
        "pipe": "other",
        "run.sh": "file",
        "sub": "folder",
        "sub/big & odd?.bin": "file",
    }
    for path in ("d/pipe", "d/sub"):
        with pytest.raises(hotseat.BadRequest, match=path):
            box.files.read(path)
    with pytest.raises(hotseat.BadRequest, match="workspace"):
        box.files.remove(".", recursive=True)
    with pytest.raises(hotseat.Conflict):
        box.files.remove("d")
    box.files.remove("d", recursive=True)
    assert not box.files.exists("d")
    with pytest.raises(hotseat.NotFound, match="d/gone"):
        box.files.read("d/gone")


def test_a_write_that_breaks_off_leaves_the_old_file(box):
    def pieces():
        yield b"new"
        until(lambda: len(box.files.list("whole")) == 2)
        raise OSError("the source failed")

    box.files.write("whole/file", "old")

    with pytest.raises(OSError, match="the source failed"):
        box.files.write("whole/file", pieces())

    until(lambda: len(box.files.list("whole")) == 1)
    assert box.files.read("whole/file") == "old"


def test_a_url_passes_requests_streams_and_websockets_to_its_port(client, box, port):
    url = box.url(port)

    answer = fetch(f"{url}a%2Fb?c=d", "POST", b"x" * 300_000)
    assert (answer.status, answer.read()) == (201, b'["POST", "/a%2Fb?c=d", 300000]\n')
    assert answer.getheader("Service-Worker-Allowed") is None
    stream = fetch(f"{url}stream")
    assert stream.readline() == b'["GET", "/stream", 0]\n'
    box.files.write("stream-ends", "")
    assert stream.read() == b""
    with connect(url.replace("http", "ws", 1), proxy=None) as socket:
        socket.send("hello")
        assert list(socket) == ["HELLO"]
    assert client.call("sandbox", f"/ports/{port}/e", tenant=box.tenant).json() == ["GET", "/e", 0]


def test_a_ports_token_opens_neither_the_sandbox_nor_a_port_that_the_tenant_did_not_open(
    client, box, port
):
    token = box.url(port).split("/")[-2]
    answer = client.call("sandbox", "/run", json={}, headers={"X-Hotseat-Token": token})
    assert answer.json() == ["POST", "/run", 2]

    answer = fetch(box.url(int(box.run("echo $PORT").stdout)))
    assert answer.status == 502
    assert b"no process of this sandbox listens" in answer.read()


def test_a_sandbox_needs_a_token_and_a_token_names_its_seat(client, box):
    with pytest.raises(hotseat.Unauthenticated) as refused:
        client.sandbox(box.tenant, token="made-up").run("true")
    assert (refused.value.code, refused.value.status) == ("unauthenticated", 401)

    other = client.sandbox("another", token=box.token())
    assert other.run("echo $HOTSEAT_TENANT").stdout == f"{box.tenant}\n"
    with pytest.raises(hotseat.BadTenant):
        client.sandbox("a\nb")


def test_the_async_client_runs_calls_at_once_and_a_cancelled_command_ends(client, box):
    async def use():
        twin = hotseat.AsyncClient(client).sandbox(box.tenant)
        await twin.run("mkfifo meeting")
        heard, _ = await asyncio.gather(twin.run("cat meeting"), twin.run("echo hi >meeting"))
        assert heard.stdout == "hi\n"
        assert (await twin.python("6 * 7")).value == 42
        await twin.files.write("async", "text")
        assert [piece async for piece in twin.files.stream("async")] == [b"text"]
        async with await twin.stream("echo a; exit 2") as stream:
            assert [chunk.text async for chunk in stream] == ["a\n"]
        assert stream.exit_code == 2

        sleeping = asyncio.create_task(twin.run("echo $$ >pid.new; mv pid.new pid; sleep 600"))
        while not await twin.files.exists("pid"):
            assert not sleeping.done()
        sleeping.cancel()
        await asyncio.wait([sleeping])

    asyncio.run(use())

    until(lambda: not runs(box, int(box.files.read("pid"))))


def test_a_sandbox_sleeps_forks_and_is_deleted(client):
    box = client.sandbox("parent")
    box.files.write("note", "one")
    box.start("trap 'echo ended >last; exit' TERM HUP; echo >ready; sleep 600 & wait")
    until(lambda: box.files.exists("ready"))

    box.hibernate(hold=True)
    assert client.seat("sandbox", "parent").phase == "Hibernated"
    with pytest.raises(hotseat.Held) as held:
        box.run("true")
    assert held.value.retry_after
    child = box.fork("child")
    with pytest.raises(hotseat.Conflict):
        box.fork("child")
    assert child.run("cat note last; echo $HOTSEAT_TENANT; rm note").stdout == "oneended\nchild\n"
    assert child.last_start == "woken"
    child.delete()
    assert client.seat("sandbox", "child") is None

    box.wake()
    box.keep_awake("10m")
    assert client.seat("sandbox", "parent").phase == "Active"
    assert box.files.read("note") == "one"


def test_resources_are_applied_read_called_and_deleted(client):
    place = {"namespace": client.namespace}
    echo = function("echo", code={"inline": ECHO}, auth="token", **place)

    applied = client.apply(pool(warm={"min": 0}, **place), echo)

    assert [each.outcome for each in applied] == ["created", "created"]
    assert client.get("function", "echo")["spec"]["pool"] == "python"
    assert {each["metadata"]["name"] for each in client.list("pools")} == {"python", "sandbox"}
    answer = client.call("echo", tenant="acme", json={"a": 1})
    assert (answer.status, answer.json()) == (418, ["acme", {"a": 1}])
    with pytest.raises(hotseat.InvalidInput, match="idleTimeout"):
        client.apply(function("echo", idelTimeout="1s", **place))
    client.delete("function", "echo")
    with pytest.raises(hotseat.NotFound):
        client.call("echo")
