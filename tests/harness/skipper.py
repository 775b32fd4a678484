"""What a user of Skipper has: callers with its header, a server, a Deployment and a key."""

import json

from harness.manifests import APPS
from hotseat.wire.tokens import Signer, new_private_pem

SERVER = APPS / "skipper_server" / "server.py"


def header(deployment="echo", tenant="acme", namespace="default", scale=None, **more):
    fields = {"namespace": namespace, "deployment": deployment, "tenant": tenant}
    scale = {"max_instances": 1} | (scale or {})
    return {"X-Skipper-Function": json.dumps(fields | {"scale": scale} | more)}


def key_pair():
    private = new_private_pem()
    return private.decode(), Signer(private).public_pem


def deployment(namespace, containers, name="echo", replicas=2, annotations=None, **pod_spec):
    labels = {"skipper/deployment": name}
    unassigned = {"key": "skipper/tenant", "operator": "DoesNotExist"}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name.lower(), "namespace": namespace, "labels": labels},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels, "matchExpressions": [unassigned]},
            "template": {
                "metadata": {"labels": labels, "annotations": annotations or {}},
                "spec": {"containers": containers, **pod_spec},
            },
        },
    }
