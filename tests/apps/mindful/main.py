"""Evaluates its request's `code` in one namespace, and answers with the `repr` of the result."""

import os
import subprocess
from urllib.parse import parse_qs

NAMES = {"os": os, "subprocess": subprocess}


async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        with open("shut-down", "w"):
            await send({"type": "lifespan.shutdown.complete"})
        return
    query = parse_qs(scope["query_string"].decode())
    exec(query.get("first", [""])[0], NAMES)
    body = repr(eval(query["code"][0], NAMES)).encode()
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": body})
