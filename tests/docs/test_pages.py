import os
import re
import runpy
import shutil
import subprocess
import sysconfig
from pathlib import Path

import click

from hotseat.cli.main import hotseat
from hotseat.model import manifest

ROOT = Path(__file__).parents[2]


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_reference_pages_match_the_code():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text() == text, "run .venv/bin/python docs/generate.py"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"):
        for path, anchor in re.findall(r"\]\(([-\w./]*)(?:#([-\w]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")

    assert not broken


def test_every_option_has_a_variable():
    every_command = runpy.run_path(str(ROOT / "docs/generate.py"))["every_command"]
    for context in every_command(click.Context(hotseat)):
        for option in context.command.params:
            assert isinstance(option, click.Argument) or option.envvar.startswith("HOTSEAT_")


def test_the_readmes_manifest_is_valid(tmp_path):
    assert len(manifest.read(first_block("README.md", "yaml").encode(), "README", tmp_path)) == 2


def test_the_commands_in_the_reference_pages_work(up):
    server = up(start=False)
    server.cli("init")
    server.start()
    script = first_block("docs/admin-api.md", "sh").replace(":8081", f":{server.api_port}")
    script += first_block("docs/commands.md", "sh")
    env = {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])}

    output = subprocess.check_output(["sh", "-ec", script], cwd=server.folder, env=env, text=True)

    assert output.startswith('{"items":[]}')
    assert "\nPOST /orders\n" in output
    assert "function/hello unchanged" in output
    assert server.process.poll() == 0


def test_the_commands_in_the_page_on_hibernation_work(up):
    server = up(start=False)
    shutil.copytree(ROOT / "examples/notes/app", server.folder / "app")
    shutil.copy(ROOT / "examples/notes/hotseat.yaml", server.folder)
    server.start().call(tenant="acme", function="notes", method="POST", body="buy milk")
    env = {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])}

    script = ["sh", "-ec", first_block("docs/hibernation.md", "sh")]
    output = subprocess.check_output(script, cwd=server.folder, env=env, text=True)

    assert output.endswith("function/notes purged of 2 seats\n")
