"""An ASGI app that says who it is, and behaves as a test asks.

With these variables set, a test can hold or spoil its start:
  HOLD_START  a folder: loading waits while it has a file named after the tenant
  FAIL_START  a folder: loading raises if it has a file named after the tenant
"""

import asyncio
import hashlib
import json
import os
import time
from urllib.parse import parse_qsl

TENANT = os.environ["HOTSEAT_TENANT"]
served = 0


def _marked(variable):
    return variable in os.environ and os.path.exists(os.path.join(os.environ[variable], TENANT))


while _marked("HOLD_START"):
    time.sleep(0.01)
if _marked("FAIL_START"):
    raise RuntimeError("told to fail")


async def app(scope, receive, send):
    global served
    if scope["type"] == "websocket":
        return await _echo_messages(receive, send)
    if scope["type"] != "http":
        return None
    served += 1
    query = dict(parse_qsl(scope["query_string"].decode()))
    digest, size, more = hashlib.sha256(), 0, True
    while more:
        message = await receive()
        digest.update(message.get("body", b""))
        size += len(message.get("body", b""))
        more = message.get("more_body", False)
    if "print" in query:
        print(query["print"])
    if "exit" in query:
        os._exit(int(query["exit"]))
    if "stream" in query:
        headers = [(b"content-type", b"text/event-stream")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b"data: first\n\n", "more_body": True})
    while "until" in query and not os.path.exists(query["until"]):
        await asyncio.sleep(0.01)
    if "stream" in query:
        return await send({"type": "http.response.body", "body": b"data: last\n\n"})
    answer = {
        "tenant": TENANT,
        "pid": os.getpid(),
        "served": served,
        "version": os.environ.get("VERSION"),
        "method": scope["method"],
        "path": scope["raw_path"].decode(),
        "query": scope["query_string"].decode(),
        "headers": [[name.decode(), value.decode()] for name, value in scope["headers"]],
        "size": size,
        "sha256": digest.hexdigest(),
        "env": dict(os.environ),
        "cwd": os.getcwd(),
    }
    body = json.dumps(answer).encode()
    headers = [(b"content-length", b"%d" % len(body))]
    headers += [
        (name[7:].encode(), v.encode()) for name, v in query.items() if name[:7] == "header-"
    ]
    await send(
        {"type": "http.response.start", "status": int(query.get("status", 200)), "headers": headers}
    )
    return await send({"type": "http.response.body", "body": body})


async def _echo_messages(receive, send):
    while (message := await receive())["type"] != "websocket.disconnect":
        if message["type"] == "websocket.connect":
            await send({"type": "websocket.accept"})
        else:
            await send({**message, "type": "websocket.send"})
