"""The server of `runtime: sandbox`. `docs/sandboxes.md` describes its protocol."""
