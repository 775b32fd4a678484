"""The pod that a pool's instance is."""

import json
from dataclasses import dataclass, field
from typing import Any

from hotseat.backends.kubernetes import fission_pods
from hotseat.backends.kubernetes.pod_template import with_template
from hotseat.model.errors import StartFailed
from hotseat.model.keys import Key
from hotseat.model.pools import PoolSpec, Runtime
from hotseat.wire import memory
from hotseat.wire.commands import pieces
from hotseat.wire.control import InstanceFolder
from hotseat.wire.pods import (
    PROBE_HOLD_SECONDS,
    READY_PATH,
    STOPPING_MARK,
    WAITER,
    PodSetup,
    is_shell_name,
)

APP_PORT = 8080
AGENT_PORT = 8079
GATE_PORT = 8078
APP_CONTAINER = "app"
AGENT_CONTAINER = "agent"
NETWORK_LABEL = "hotseat.dev/network"

_FOLDER = InstanceFolder("/hotseat")
_AGENT_FOLDER = "/tmp"
# The agent has the app's user, so that it can stop its processes and read all of its files. Looking
# into another process takes its group too, so a group of its own closes the agent to the app.
_IMAGE_UID = 65532
_AGENT_GID = 65531
_GRACE_SECONDS = 30
_LIFESPAN_SHUTDOWN_SECONDS = 5
# Volumes of their own exist before either container does, and any uid may write to them.
_SHARED_MOUNTS = {
    "hotseat-control": _FOLDER.root,
    "hotseat-code": _FOLDER.code,
    "hotseat-workspace": _FOLDER.workspace,
}

Json = dict[str, Any]


@dataclass(frozen=True)
class PodSettings:
    """`image` is Hotseat's own. `public_key`, as PEM, verifies the controllers' tokens."""

    image: str
    public_key: str
    agent_env: dict[str, str] = field(default_factory=dict)


def pod_for(name: str, pool: Key, spec: PoolSpec, settings: PodSettings) -> Json:
    """A whole Pod. Raises StartFailed for a spec that cannot run in one.

    The app runs as its image's user, which must be a number other than 0 unless `podTemplate`
    sets `securityContext.runAsUser`. `python` and `workingDir` are paths on one machine, and mean
    nothing here.
    """
    pod = _pod(name, pool, spec, settings, _GRACE_SECONDS)
    grace = pod["spec"].get("terminationGracePeriodSeconds")
    if isinstance(grace, int) and grace != _GRACE_SECONDS:
        pod = _pod(name, pool, spec, settings, grace)
    # An app that started again would be a stranger at a claimed address.
    pod["spec"]["restartPolicy"] = "Never"
    for container in pod["spec"]["containers"]:
        container.pop("restartPolicy", None)
        container.pop("restartPolicyRules", None)
    _match_users(pod["spec"])
    return pod


def _match_users(spec: Json) -> None:
    """Where no `runAsUser` names the app's user, it is taken to be that of Hotseat's image."""
    contexts = {
        container["name"]: container.setdefault("securityContext", {})
        for container in (*spec["initContainers"], *spec["containers"])
        if container["name"] in (APP_CONTAINER, AGENT_CONTAINER)
    }
    app = spec.get("securityContext", {}) | contexts[APP_CONTAINER]
    if contexts[AGENT_CONTAINER].setdefault("runAsUser", app.get("runAsUser", _IMAGE_UID)) == 0:
        contexts[AGENT_CONTAINER].setdefault("runAsNonRoot", False)


def _pod(name: str, pool: Key, spec: PoolSpec, settings: PodSettings, grace: int) -> Json:
    pod: Json = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": pool.namespace,
            "labels": {NETWORK_LABEL: spec.network.value},
            "annotations": {"kubectl.kubernetes.io/default-container": APP_CONTAINER},
        },
        "spec": {
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "shareProcessNamespace": True,
            "terminationGracePeriodSeconds": grace,
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "initContainers": [_agent(spec, settings, grace)],
            "containers": [_app(spec, settings, grace)],
            "volumes": [
                # In memory, because an `exec` function's secrets pass through it.
                {"name": "hotseat-control", "emptyDir": {"medium": "Memory"}},
                {"name": "hotseat-code", "emptyDir": {}},
                {"name": "hotseat-workspace", "emptyDir": {}},
                {"name": "hotseat-agent", "emptyDir": {}},
            ],
        },
    }
    if spec.memory_snapshots:
        _admit_criu(pod["spec"])
    return with_template(pod, spec.pod_template)


def _admit_criu(spec: Json) -> None:
    """The app's user gets the capabilities only by running the image's `criu`, which has them as
    file capabilities. The supervisor takes that right from the runtime before it starts it."""
    (agent,), (app,) = spec["initContainers"], spec["containers"]
    app["securityContext"] = {
        "allowPrivilegeEscalation": True,
        "capabilities": {"drop": ["ALL"], "add": ["CHECKPOINT_RESTORE", "SETPCAP"]},
        # Suspending a filter, as a dump must, would take CAP_SYS_ADMIN.
        "seccompProfile": {"type": "Unconfined"},
    }
    spec["volumes"].append({"name": "hotseat-memory", "emptyDir": {}})
    for container in (agent, app):
        container["volumeMounts"] += _mounts({"hotseat-memory": f"{_FOLDER.root}/{memory.FOLDER}"})


def _app(spec: PoolSpec, settings: PodSettings, grace: int) -> Json:
    command = _command(spec, grace)
    if not spec.runtime.hosted and not spec.image:
        raise StartFailed(
            "its pool names no image",
            f"on Kubernetes, runtime {spec.runtime} runs in an image of yours; add spec.image",
        )
    if spec.memory_snapshots and not spec.image:
        raise StartFailed(
            "its pool has memorySnapshots, and Hotseat's own image has no CRIU",
            "build deploy/memory.Dockerfile, and name the result in spec.image",
        )
    in_workspace = not spec.runtime.starts_warm
    env = {
        **({"HOME": _FOLDER.workspace} if in_workspace else {}),
        **spec.env,
        "PORT": str(_app_port(spec)),
        "HOTSEAT_CODE": _FOLDER.code,
        "HOTSEAT_WORKSPACE": _FOLDER.workspace,
    }
    declared = {"cpu": spec.resources.cpu, "memory": spec.resources.memory}
    amounts = {name: str(amount) for name, amount in declared.items() if amount}
    return {
        "name": APP_CONTAINER,
        **({"image": spec.image} if spec.image else _own_image(settings)),
        "command": command,
        **({"workingDir": _FOLDER.workspace} if in_workspace else {}),
        "env": _variables(env),
        "ports": [{"name": "http", "containerPort": _app_port(spec)}],
        "resources": {"requests": amounts, "limits": dict(amounts)} if amounts else {},
        "securityContext": _unprivileged(),
        "volumeMounts": _mounts(_SHARED_MOUNTS)
        + [dict(m) for m in fission_pods.MOUNTS if spec.runtime is Runtime.FISSION],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _app_port(spec: PoolSpec) -> int:
    return fission_pods.PORT if spec.runtime is Runtime.FISSION else APP_PORT


def _command(spec: PoolSpec, grace: int) -> list[str]:
    if spec.runtime.starts_warm:
        return [
            "".join(piece.text if piece.name else _literal(piece.text) for piece in pieces(word))
            for word in spec.command
        ]
    if spec.runtime is Runtime.EXEC:
        others = [f"{name}={value}" for name, value in spec.env.items() if not is_shell_name(name)]
        words = ["/bin/sh", "-c", WAITER, "hotseat", _FOLDER.root, *others]
    else:
        setup = PodSetup(
            folder=_FOLDER.root,
            host="",
            preload=spec.preloaded,
            drain_seconds=max(grace - _LIFESPAN_SHUTDOWN_SECONDS, grace // 2),
        )
        if spec.memory_snapshots:
            setup["memory"] = True
        words = ["python", "-P", "-m", "hotseat.runtime.pod", json.dumps(setup)]
    return [_literal(word) for word in words]


def _agent(spec: PoolSpec, settings: PodSettings, grace: int) -> Json:
    env = {
        **settings.agent_env,
        "HOTSEAT_RUNTIME": spec.runtime.value,
        "HOTSEAT_FOLDER": _FOLDER.root,
        "HOTSEAT_STATE_DIR": _AGENT_FOLDER,
        "HOTSEAT_PORT": str(AGENT_PORT),
        "HOTSEAT_APP_PORT": str(_app_port(spec)),
        "HOTSEAT_GATE_PORT": str(GATE_PORT),
        "HOTSEAT_GRACE_SECONDS": str(grace),
        "HOTSEAT_PUBLIC_KEY": settings.public_key,
        **({"HOTSEAT_READINESS_PATH": spec.readiness_path} if spec.readiness_path else {}),
    }
    fields = {
        "HOTSEAT_HOST": "status.podIP",
        "HOTSEAT_NAMESPACE": "metadata.namespace",
        "HOTSEAT_NAME": "metadata.name",
        "HOTSEAT_UID": "metadata.uid",
    }
    return {
        "name": AGENT_CONTAINER,
        **_own_image(settings),
        "restartPolicy": "Always",  # This makes it a sidecar: it is stopped after the app.
        "command": ["python", "-P", "-m", "hotseat", "agent"],
        "env": _variables(env)
        + [{"name": k, "valueFrom": {"fieldRef": {"fieldPath": v}}} for k, v in fields.items()],
        "ports": [
            {"name": "agent", "containerPort": AGENT_PORT},
            {"name": "gate", "containerPort": GATE_PORT},
        ],
        # Here and not on the app, so that a probe is already waiting when the app turns warm.
        # The app has no part in later answers, and only a minute's silence counts as unready.
        "readinessProbe": {
            "httpGet": {"path": READY_PATH, "port": AGENT_PORT},
            "periodSeconds": 1,
            "timeoutSeconds": PROBE_HOLD_SECONDS + 2,
            "failureThreshold": 6,
        },
        "lifecycle": {
            "preStop": {
                "exec": {"command": ["/bin/sh", "-c", f": >{_AGENT_FOLDER}/{STOPPING_MARK}"]}
            }
        },
        "resources": {
            "requests": {"cpu": "10m", "memory": "48Mi"},
            # A quota on CPU limits refuses a pod unless every container has one.
            "limits": {"memory": "256Mi", **({"cpu": "1"} if spec.resources.cpu else {})},
        },
        "securityContext": {
            **_unprivileged(),
            "runAsGroup": _AGENT_GID,
            "readOnlyRootFilesystem": True,
        },
        "volumeMounts": _mounts({**_SHARED_MOUNTS, "hotseat-agent": _AGENT_FOLDER}),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _own_image(settings: PodSettings) -> Json:
    return {"image": settings.image, "imagePullPolicy": "IfNotPresent"}


def _unprivileged() -> Json:
    return {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def _mounts(paths: dict[str, str]) -> list[Json]:
    return [{"name": name, "mountPath": path} for name, path in paths.items()]


def _variables(env: dict[str, str]) -> list[Json]:
    return [{"name": name, "value": _literal(value)} for name, value in env.items()]


def _literal(text: str) -> str:
    """The kubelet fills in `$(NAME)` and reads `$$` as `$`, in variables as in commands."""
    return text.replace("$", "$$")
