from pathlib import Path

APPS = Path(__file__).parents[1] / "apps"
PROBE = APPS / "probe"


def pool(name="python", namespace="default", **spec):
    return _resource("Pool", name, namespace, spec)


def function(name="app", namespace="default", **spec):
    """By default the probe app, on the pool that `pool()` declares."""
    spec = {"pool": "python", "code": {"path": str(PROBE)}, **spec}
    return _resource("Function", name, namespace, spec)


def hibernation(name="hold", namespace="default", function="app", tenant="acme", **spec):
    spec = {"seat": {"function": function, "tenant": tenant}, **spec}
    return _resource("Hibernation", name, namespace, spec)


def group(name="team", namespace="default", function="app", replicas=0, toolboxes=None, **spec):
    """`toolboxes` gives each one's function by its name."""
    boxes = [{"name": box, "function": of} for box, of in (toolboxes or {}).items()]
    spec = {"agent": {"function": function, "replicas": replicas}, "toolboxes": boxes, **spec}
    return _resource("Group", name, namespace, spec)


def _resource(kind, name, namespace, spec):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "hotseat.dev/v1", "kind": kind, "metadata": metadata, "spec": spec}
