"""Whether the cluster admits the pods of pools with memorySnapshots, and CRIU works in them."""

import secrets
from collections.abc import Collection

from hotseat.backends.kubernetes.client import Client, Refused
from hotseat.backends.kubernetes.objects import PODS
from hotseat.backends.kubernetes.pod_spec import PodSettings, pod_for
from hotseat.doctor.rounds import failed, passed, some, unused, warning
from hotseat.model.checks import Check
from hotseat.model.errors import StartFailed
from hotseat.model.pools import Pool
from hotseat.model.resources import ready_condition

ADMISSION, CRIU = "pod-security", "criu"


async def check_memory_pods(
    client: Client, pools: Collection[Pool], settings: PodSettings
) -> list[Check]:
    pools = [pool for pool in pools if pool.spec.memory_snapshots]
    if not pools:
        return [unused(name, "no pool has memorySnapshots") for name in (ADMISSION, CRIU)]
    refusals, troubles = [], []
    for pool in pools:
        if refusal := await _refusal(client, pool, settings):
            refusals.append(refusal)
            summary = f"pool {pool.key} gets no pod that could try it"
            troubles.append(warning(CRIU, summary, f"mend {ADMISSION} first"))
        elif trouble := _criu_trouble(pool):
            troubles.append(trouble)
    names = some([str(pool.key) for pool in pools])
    return [
        *(refusals or [passed(ADMISSION, f"a pod would be admitted for {names}")]),
        *(troubles or [passed(CRIU, f"a process was saved and restored in the pods of {names}")]),
    ]


async def _refusal(client: Client, pool: Pool, settings: PodSettings) -> Check | None:
    namespace = pool.key.namespace
    try:
        pod = pod_for(f"doctor-{secrets.token_hex(4)}", pool.key, pool.spec, settings)
        await client.call("create", PODS.within(namespace), pod, query={"dryRun": "All"})
    except StartFailed as error:
        return failed(ADMISSION, f"pool {pool.key}: {error.summary}", error.detail)
    except Refused as error:
        cure = "change the pool's podTemplate, or the policy or quota that refuses it"
        if "PodSecurity" in error.message:
            cure = (
                f"run: kubectl label --overwrite namespace {namespace} "
                "pod-security.kubernetes.io/enforce=privileged\n"
                "docs/memory.md says what that allows"
            )
        return failed(ADMISSION, f"pool {pool.key}: {error.message}", cure)
    return None


def _criu_trouble(pool: Pool) -> Check | None:
    """Only a node can try CRIU, and each of these pods does so before it turns warm."""
    ready = ready_condition(pool)
    if ready and ready.reason == "StartFailed":
        cure = "give the pool an image with CRIU, and nodes as docs/memory.md describes"
        return failed(CRIU, f"pool {pool.key}: {ready.message}", cure)
    if not (pool.status.warm or pool.status.claimed):
        summary = f"pool {pool.key} has no running pod that would have tried it"
        return warning(CRIU, summary, "give it a warm.min of 1 or more, and wait until it is ready")
    return None
