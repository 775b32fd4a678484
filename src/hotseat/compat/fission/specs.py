"""An Environment as a pool's spec, a Function as a function's, and an HTTPTrigger as a route."""

import math
from typing import Any

from hotseat.compat.fission.sources import Part, Source
from hotseat.model.text import quoted
from hotseat.model.values import Quantity

Json = dict[str, Any]

POOL_SIZE = 3
SPECIALIZATION_SECONDS = 120

_MOST_PODS = 500
_IDLE_SECONDS = 120
_TIMEOUT_SECONDS = 60
# Fission's images name no user, and a pod of Hotseat's does not run as root unasked.
_USER = 65532


def version_of(environment: Source) -> int:
    return environment.spec.number("version") or 1


def pool_spec(environment: Source) -> Json:
    spec, runtime = environment.spec, environment.spec.part("runtime")
    spec.skip("keeparchive", "terminationGracePeriod")  # They go to its functions.
    spec.drop("builder", "no builder runs; build the code before you apply it")
    if spec.text("allowedFunctionsPerContainer") not in ("", "single"):
        spec.note("allowedFunctionsPerContainer", "is left out: an instance serves one function")
    size = spec.number("poolsize")
    if version_of(environment) < 3:
        if size not in (0, POOL_SIZE):
            spec.note("poolsize", f"becomes {POOL_SIZE}, as it does in Fission before version 3")
        size = POOL_SIZE
    podspec = runtime.part("podspec")
    app: Json = {}
    others = []
    for container in podspec.parts("containers"):
        if container.text("name") == environment.key.name:
            app = container.rest()
        elif container.text("name") == "fetcher":
            container.rest()
            container.note("", "is left out: it is for Fission's own sidecar, which does not run")
        else:
            others.append({"name": container.text("name"), **container.rest()})
    runtime.part("container").skip("name")
    given = {name: value for name, value in runtime.part("container").rest().items() if value}
    app = _merged(app, given)
    if resources := spec.part("resources").rest():
        app = _merged(app, {"resources": resources})
    image = app.pop("image", "") or runtime.text("image")
    runtime.skip("image")
    env = _take_variables(app)
    pod = _merged({"securityContext": {"runAsUser": _USER}}, podspec.rest())
    if containers := [{"name": "app", **app}] * bool(app) + others:
        pod["containers"] = containers
    if secret := spec.text("imagepullsecret"):
        pod["imagePullSecrets"] = [{"name": secret}]
    return {
        "runtime": "fission",
        "image": image,
        **({"env": env} if env else {}),
        "warm": {"min": size},
        "maxInstances": size + _MOST_PODS,
        "podTemplate": {"spec": pod},
    }


def _merged(under: Json, over: Json) -> Json:
    """Mappings merge, and so do lists of mappings, in which an entry replaces one of its name."""
    merged = under | over
    for field in under.keys() & over.keys():
        old, new = under[field], over[field]
        if isinstance(old, dict) and isinstance(new, dict):
            merged[field] = _merged(old, new)
        elif _is_list_of_mappings(old) and _is_list_of_mappings(new):
            names = [entry["name"] for entry in new if "name" in entry]
            merged[field] = [entry for entry in old if entry.get("name") not in names] + new
    return merged


def _is_list_of_mappings(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(entry, dict) for entry in value)


def _take_variables(container: Json) -> dict[str, str]:
    """Those with a plain value, which then hold on one machine too."""
    variables = container.get("env")
    if not isinstance(variables, list):
        return {}
    plain = [
        each
        for each in variables
        if isinstance(each, dict)
        and each.keys() == {"name", "value"}
        and isinstance(each["value"], str)
        and "$" not in each["value"]
        and each["name"] != "PORT"
    ]
    container["env"] = [each for each in variables if each not in plain]
    if not container["env"]:
        del container["env"]
    return {str(each["name"]): each["value"] for each in plain}


def strategy_of(function: Source) -> Part:
    function.spec.part("InvokeStrategy").skip("StrategyType")
    return function.spec.part("InvokeStrategy").part("ExecutionStrategy")


def start_seconds(function: Source) -> int:
    return max(strategy_of(function).number("SpecializationTimeout"), SPECIALIZATION_SECONDS)


def function_spec(function: Source, environment: Source | None) -> Json:
    """All but its pool, code and routes."""
    spec = function.spec
    made: Json = {}
    version = version_of(environment) if environment else 2
    if version == 1:
        spec.part("package").drop("functionName", "is left out: version 1 takes no entry point")
    elif handler := spec.part("package").text("functionName"):
        made["handler"] = handler
    made["fission"] = {"version": version}
    if environment and environment.spec.flag("keeparchive"):
        made["fission"]["keepArchive"] = True
    if environment and (grace := environment.spec.number("terminationGracePeriod")):
        made["drainTimeout"] = f"{grace}s"
    if files := _files(function):
        made["envFrom"] = files
    for name in ("env", "envFrom"):
        spec.drop(name, "is left out: the server starts before the claim, so set it on the pool")
    idle = f"{spec.number('idletimeout') or _IDLE_SECONDS}s"
    if strategy_of(function).text("ExecutorType") == "newdeploy":
        made |= _as_deployment(function, environment)
    else:
        made |= _as_pooled(function)
    if spec.part("resources"):
        spec.note("resources", "is left out: they are the pool's, so give it a pool of its own")
    spec.skip("resources")
    if environment:
        environment.spec.skip("resources")  # Its pool has all of them.
    if kept := made["scale"].get("min"):
        made["scale"]["downAfter"] = idle
    return made | {
        "idleTimeout": "never" if kept else idle,
        "timeout": f"{spec.number('functionTimeout') or _TIMEOUT_SECONDS}s",
        "queue": {"timeout": f"{start_seconds(function)}s"},
        "direct": True,
    }


def _as_pooled(function: Source) -> Json:
    spec = function.spec
    for name in ("MinScale", "MaxScale", "TargetCPUPercent"):
        strategy_of(function).drop(name, "is left out, as the executor poolmgr leaves it")
    scale = {"max": spec.number("concurrency") or _MOST_PODS}
    if retained := spec.number("retainPods"):
        scale["min"] = min(retained, scale["max"])
    oneshot = {"oneshot": True} if spec.flag("onceOnly") else {}
    return {"concurrency": spec.number("requestsPerPod") or 1, "scale": scale, **oneshot}


def _as_deployment(function: Source, environment: Source | None) -> Json:
    spec, strategy = function.spec, strategy_of(function)
    # Fission's command line writes these for every function, and only poolmgr reads them.
    spec.skip("concurrency", "requestsPerPod")
    least = strategy.number("MinScale")
    scale: Json = {"min": least, "max": max(strategy.number("MaxScale"), least, 1)}
    percent = strategy.number("TargetCPUPercent")
    cores = _requested_cores(spec) or (environment and _requested_cores(environment.spec))
    if percent and cores:
        scale["targetCpu"] = f"{math.ceil(cores * percent * 10)}m"
    elif scale["max"] > max(least, 1):
        cure = "add scale.targetCpu or scale.targetInFlight"
        strategy.note("MaxScale", f"there is no CPU target and request to scale by; {cure}")
    return {"scale": scale}


def _requested_cores(spec: Part) -> float:
    requests = spec.part("resources").part("requests")
    try:
        return Quantity(requests.text("cpu") or 0).amount
    except ValueError as error:
        requests.refuse("cpu", str(error))


def _files(function: Source) -> list[Json]:
    sources = []
    for field, kind, root in (
        ("secrets", "secret", "/secrets"),
        ("configmaps", "configMap", "/configs"),
    ):
        for reference in function.spec.parts(field):
            key = function.referred(reference)
            if key.namespace != function.key.namespace:
                reference.note("namespace", "is not the function's; copy it to that namespace")
            below = reference.text("mountPath").strip("/") or f"{key.namespace}/{key.name}"
            sources.append({kind: key.name, "mountPath": f"{root}/{below}"})
    return sources


def route_of(trigger: Source) -> Json | None:
    spec = trigger.spec
    route: Json = {}
    if host := spec.text("host"):
        route["host"] = host
        spec.note("host", f"{quoted(host)} will reach only the routes that name it")
    if prefix := spec.text("prefix"):
        spec.drop("relativeurl", "is left out, since the prefix wins")
        route |= {"prefix": prefix, "stripPrefix": not spec.flag("keepPrefix")}
    elif path := spec.text("relativeurl"):
        spec.skip("keepPrefix")
        route |= {"path": path, "stripPrefix": True}
    else:
        spec.note("", "has neither relativeurl nor prefix, and is left out")
        return None
    if any(mark in (prefix or route["path"]) for mark in ("{tenant}", "{tenant:")):
        spec.note("", "{tenant} now gives each value its own instances; rename it to share them")
    methods = [method for method in (*spec.texts("methods"), spec.text("method")) if method]
    if not methods:
        spec.note("methods", "names none; the route allows GET")
    route["methods"] = list(dict.fromkeys(methods)) or ["GET"]
    if spec.flag("createingress"):
        spec.note("createingress", "no Ingress is made; point your own at the router")
    spec.skip("ingressconfig")  # Without createingress it has no effect.
    return route
