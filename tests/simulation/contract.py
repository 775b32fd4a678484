"""The simulated API server as a place for `tests/contract`, on an ordinary event loop."""

import asyncio

from hotseat.backends.kubernetes import backend
from hotseat.backends.kubernetes.pod_spec import PodSettings
from hotseat.model.keys import Key
from simulation.api_client import DirectRoute, SimulatedClient
from simulation.api_server import ApiServer
from simulation.pods import remove, report, status_of

_HOST = "127.0.0.1"


def simulated_place(monkeypatch):
    """A namespace, a way to open the backend, and one to kill an instance's server."""
    api = ApiServer()

    def as_a_kubelet(plural, old, new):
        if plural == "pods" and new:
            key, soon = (
                Key("default", new["metadata"]["name"]),
                asyncio.get_running_loop().call_soon,
            )
            if old is None:
                soon(report, api, key, status_of(_HOST))
            elif "deletionTimestamp" in new["metadata"]:
                soon(remove, api, key)

    api.listeners.append(as_a_kubelet)
    monkeypatch.setattr(backend, "find_access", lambda _: None)
    monkeypatch.setattr(
        backend, "Client", lambda _, manager, *__: SimulatedClient(api, DirectRoute(), manager)
    )
    pods = PodSettings(image="hotseat", public_key="")
    settings = backend.KubernetesSettings(name="controller", system_namespace="system", pods=pods)
    return (
        "default",
        lambda: backend.open_backend(settings),
        lambda instance: report(api, instance.key, status_of(_HOST, killed=True)),
    )
