import hashlib
import io
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import APPS, function, pool, until

CONSOLE = (APPS / "console" / "main.py").read_text()
LISTING = "sorted(set(os.listdir(os.environ['HOTSEAT_CODE'])) - {'__pycache__'})"
FOLDER = {"main.py": CONSOLE, "data.txt": "original", "vendor/lib.py": "NAME = 'vendored'"}
UNWANTED = dict.fromkeys([".env", ".git/HEAD", ".venv/x", "notes.md"], "")


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"project-1.0/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


DOWNLOADS = {
    "/app.zip": zipped(FOLDER),
    "/app.tar.gz": tarred(FOLDER),
    "/main.py": CONSOLE.encode(),
    "/mirror/shared.zip": zipped({"main.py": CONSOLE}),
}


class Downloads(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.asked.append(path)
        if path.startswith("/hangs/"):
            self.server.done.wait()
        elif path in DOWNLOADS:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(DOWNLOADS[path])
        else:
            self.send_error(404)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def origin():
    with ThreadingHTTPServer(("127.0.0.1", 0), Downloads) as origin:
        origin.asked, origin.done = [], threading.Event()
        threading.Thread(target=origin.serve_forever, args=[0.02]).start()
        yield origin
        origin.done.set()
        origin.shutdown()


def url(origin, path, content=None):
    digest = hashlib.sha256(content or DOWNLOADS[path]).hexdigest()
    return {"url": f"http://127.0.0.1:{origin.server_port}{path}?key=private", "sha256": digest}


@pytest.fixture(scope="module")
def server(module_up, origin):
    large = FOLDER | {f"parts/part{number}.py": f"N = {number}" for number in range(40)}
    folders = {"small": FOLDER, "mixed": FOLDER | UNWANTED, "large": large}
    return module_up(
        pool(),
        function("file", code={"path": "small/main.py"}),
        function("inline", code={"inline": CONSOLE}),
        function("small", code={"path": "small", "pythonPath": ["vendor"]}),
        function("large", code={"path": "large"}),
        function("mixed", code={"path": "mixed"}),
        function("choosy", code={"path": "mixed", "exclude": ["*.md", ".*", "vendor"]}),
        function("zip", code=url(origin, "/app.zip")),
        function("zip-again", code=url(origin, "/app.zip")),
        function("tar", code=url(origin, "/app.tar.gz")),
        function("single", code=url(origin, "/main.py")),
        function("tampered", code=url(origin, "/main.py", b"something else")),
        function("lost", code=url(origin, "/lost.zip", b"lost")),
        files={f"{top}/{name}": t for top, files in folders.items() for name, t in files.items()},
        env={"no_proxy": "127.0.0.1"},
    )


@pytest.mark.parametrize("name", ["file", "inline", "single"])
def test_one_file_of_code_is_served(evaluate, name):
    assert evaluate(LISTING, function=name) == ["main.py"]


@pytest.mark.parametrize("name", ["small", "zip", "tar"])
def test_a_folder_of_code_is_served(evaluate, name):
    assert evaluate(LISTING, function=name) == ["data.txt", "main.py", "vendor"]


def test_python_path_adds_folders_of_the_code_to_import_from(evaluate):
    found = "bool(load('importlib.util').util.find_spec('lib'))"
    assert [evaluate(found, function=name) for name in ("small", "zip")] == [True, False]


def test_excluded_names_stay_out_of_the_code(evaluate):
    assert evaluate(LISTING, function="mixed") == ["data.txt", "main.py", "notes.md", "vendor"]
    assert evaluate(LISTING, function="choosy") == ["data.txt", "main.py"]


def test_a_url_is_downloaded_once_for_all_functions_and_tenants(evaluate, origin):
    for name in ("zip", "zip-again"):
        assert evaluate("1", "another", name) == 1
    assert origin.asked.count("/app.zip") == 1


@pytest.mark.parametrize(("name", "cause"), [("tampered", "sha256 is"), ("lost", "answered 404")])
def test_a_bad_download_is_named_and_never_run(server, name, cause):
    until(lambda: server.ready("functions", name)["reason"] == "CodeUnavailable")

    assert cause in server.ready("functions", name)["message"]
    assert server.call(function=name).error == "start-failed"
    assert "key=private" not in server.output + str(server.items("events"))


def test_a_hanging_download_delays_no_other_function_even_of_the_same_bytes(
    server, origin, evaluate
):
    same = DOWNLOADS["/mirror/shared.zip"]
    stuck = [function(f"stuck-{n}", code=url(origin, f"/hangs/{n}.zip", b"%d" % n)) for n in (1, 2)]
    stuck.append(function("stuck-twin", code=url(origin, "/hangs/shared.zip", same)))
    server.apply(*stuck, wait=False)
    until(lambda: sum(path.startswith("/hangs/") for path in origin.asked) == 3)

    server.apply(function("mirrored", code=url(origin, "/mirror/shared.zip")), wait=False)

    assert evaluate(LISTING, function="mirrored") == ["main.py"]


@pytest.mark.parametrize("name", ["small", "large"])
def test_a_write_into_the_code_reaches_no_other_tenant(evaluate, name):
    state = "[Path('data.txt').read_text(), Path('vendor/new').exists()]"
    spoil = "[Path('data.txt').write_text('spoilt'), Path('vendor/new').touch()]"
    assert evaluate(state, "earlier", name) == ["original", False]

    # More than there are spare copies.
    for tenant in "abcd":
        assert evaluate(state, tenant, name) == ["original", False]
        evaluate(spoil, tenant, name)
        assert evaluate(state, tenant, name) == ["spoilt", True]

    assert evaluate(state, "earlier", name) == ["original", False]


def test_a_first_request_waits_for_no_bytecode_to_be_written(evaluate):
    assert "__pycache__" not in evaluate(
        "os.listdir(os.environ['HOTSEAT_CODE'])", "uncached", "small"
    )


def test_large_code_arrives_compiled_with_bytecode_that_python_accepts(server, evaluate):
    until(lambda: len(list(server.state.glob("code/unpacked/*/*/*/parts/__pycache__"))) >= 3)
    inode = f"os.stat('parts/__pycache__/part7.{sys.implementation.cache_tag}.pyc').st_ino"

    before = evaluate(inode, "compiled", "large")
    assert evaluate("load('parts.part7').part7.N", "compiled", "large") == 7
    assert evaluate(inode, "compiled", "large") == before
