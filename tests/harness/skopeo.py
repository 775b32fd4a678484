"""The real skopeo, which reads no credentials or settings of this machine's."""

import subprocess
import tempfile
from pathlib import Path

from harness.debian import debian_program


def skopeo_copy(source, target):
    """Registries are reached without TLS or credentials."""
    program = debian_program("skopeo", ("libgpgme", "libassuan", "libdevmapper"))
    with tempfile.TemporaryDirectory() as home:
        (auth := Path(home, "auth.json")).write_text("{}")
        (registries := Path(home, "registries.conf")).touch()
        command = [program.path, "--insecure-policy", "--registries-conf", registries]
        command += ["--registries.d", home, "copy", "--authfile", auth]
        command += ["--src-tls-verify=false", "--dest-tls-verify=false", source, target]
        env = program.env | {"HOME": home}
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
