"""A WSGI app that answers with the value of the Python expression in a request's body."""

import json
import os
import sys
from pathlib import Path

ENV_AT_IMPORT = dict(os.environ)


def app(environ, start_response):
    names = {"os": os, "sys": sys, "Path": Path, "load": __import__, "environ": environ}
    value = eval(environ["wsgi.input"].read(), {**names, "ENV_AT_IMPORT": ENV_AT_IMPORT})
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(value, default=str).encode()]
