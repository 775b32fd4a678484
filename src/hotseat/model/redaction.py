"""Keeping credentials out of what is logged and shown."""

import re

HIDDEN = "<hidden>"

# Also a damaged one, which may lack no more than a character.
_TOKEN = re.compile(r"(?:(?<=/_hotseat/port/)|(?<=/_hotseat/group/)|v[24]\.public\.)[-\w.]{16,}")
_USERINFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"""(https?://(?:[^\s?"':]|:(?!//))++\?)[^\s"']+""")


def redacted(text: str) -> str:
    """Without Hotseat's signed tokens, and without the login and the query of any whole URL."""
    if "/_hotseat/" in text or ".public." in text:
        text = _TOKEN.sub(HIDDEN, text)
    return _QUERY.sub(rf"\1{HIDDEN}", _USERINFO.sub(f"{HIDDEN}@", text)) if "://" in text else text
