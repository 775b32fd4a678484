import json

import pytest
from click.testing import CliRunner

from hotseat.cli.replay import replay as command


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`run(content, *arguments)` replays a file named `trace`. A refusal raises InvalidInput."""
    monkeypatch.chdir(tmp_path)

    def run(content, *arguments, env=None):
        (tmp_path / "trace").write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(command, ["trace", *arguments], env=env, catch_exceptions=False)

    return run


@pytest.fixture
def replay(run):
    """The same, giving the answer as data."""

    def replay(content, *arguments, env=None):
        result = run(content, *arguments, "-o", "json", env=env)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return replay
