"""Each tenant has a process of its own, so this counter is that tenant's alone.

Any ASGI or WSGI application can stand here: FastAPI, Django, Flask.
"""

import json
import os

TENANT = os.environ["HOTSEAT_TENANT"]
requests = 0


async def app(scope, receive, send):
    global requests
    if scope["type"] != "http":
        return
    requests += 1
    print(scope["method"], scope["path"])
    body = json.dumps({"tenant": TENANT, "pid": os.getpid(), "requests": requests}) + "\n"
    headers = [(b"content-type", b"application/json")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body.encode()})
