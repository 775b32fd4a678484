"""A WSGI application below a path that names its tenant."""

import os

from flask import Flask

app = Flask(__name__)


@app.get("/")
def front_page():
    return {"tenant": os.environ["HOTSEAT_TENANT"], "currency": os.environ["CURRENCY"]}
