"""Every metric. The table in docs/monitoring.md is written from this."""

from hotseat.controller.metrics.exposition import Family, Kind

TOPICS: dict[str, list[Family]] = {}

_COUNTER, _HISTOGRAM, _GAUGE, _SHARED = Kind.COUNTER, Kind.HISTOGRAM, Kind.GAUGE, Kind.SHARED
_FUNCTION, _POOL = "namespace function", "namespace pool"


class _Topic:
    def __init__(self, title: str) -> None:
        self._families = TOPICS.setdefault(title, [])

    def __call__(self, name: str, kind: Kind, labels: str, meaning: str) -> Family:
        self._families.append(Family(name, kind, tuple(labels.split()), meaning))
        return self._families[-1]


# fmt: off
_add = _Topic("Routers")
REQUESTS = _add("hotseat_requests_total", _COUNTER, "",
    "Requests that this controller's routers took")
ERRORS = _add("hotseat_errors_total", _COUNTER, "code",
    "Hotseat's own errors, by `X-Hotseat-Error`")
LATENCY = _add("hotseat_request_duration_seconds", _HISTOGRAM, "",
    "From a request's head until its instance's answer began, any wait included")
QUEUE_WAIT = _add("hotseat_queue_wait_seconds", _HISTOGRAM, "",
    "What answered requests spent in a queue, of those that joined one")
ROUTERS = _add("hotseat_routers", _GAUGE, "",
    "Routers that are linked to this controller")
ROUTER_REQUESTS = _add("hotseat_router_requests_total", _COUNTER, "router",
    "Requests that a router took since it started")
ROUTER_IN_FLIGHT = _add("hotseat_router_in_flight", _GAUGE, "router",
    "Its requests that are at an instance")
ROUTER_QUEUED = _add("hotseat_router_queued", _GAUGE, "router",
    "Its requests that wait for an instance or a slot")

_add = _Topic("Functions")
FUNCTION_REQUESTS = _add("hotseat_function_requests_total", _COUNTER, _FUNCTION,
    "Requests that joined one of its seats, and have ended")
FUNCTION_FAILURES = _add("hotseat_function_failures_total", _COUNTER, f"{_FUNCTION} cause",
    "Of those: `failed` with the instance's 5xx, `refused` by Hotseat, `abandoned` by the caller")
FUNCTION_STARTS = _add("hotseat_function_answers_total", _COUNTER, f"{_FUNCTION} start",
    "Its instances' answers, by `X-Hotseat-Start`")
FUNCTION_LATENCY = _add("hotseat_function_duration_seconds", _HISTOGRAM, _FUNCTION,
    "Until its instance's answer began, in coarser buckets")
FUNCTION_QUEUED = _add("hotseat_function_queued", _GAUGE, _FUNCTION,
    "Requests that wait at this controller's routers")
FUNCTION_INSTANCES = _add("hotseat_function_instances", _SHARED, _FUNCTION,
    "Instances that its seats hold")
FUNCTION_ENDS = _add("hotseat_function_instance_ends_total", _COUNTER, f"{_FUNCTION} reason",
    "Instances that went, by the reason of their event")
FUNCTION_RECLAIMS = _add("hotseat_function_reclaims_total", _COUNTER, f"{_FUNCTION} reason",
    "Claims for a seat that had lost its instance in the last 10 minutes, by why that went")
FUNCTION_START_FAILURES = _add("hotseat_function_start_failures_total", _COUNTER, _FUNCTION,
    "Claimed instances in which it did not start")
FUNCTION_SCALINGS = _add("hotseat_function_scalings_total", _COUNTER, f"{_FUNCTION} direction",
    "Decisions to scale one of its seats `up` or `down`")
FUNCTION_NOT_READY = _add("hotseat_function_not_ready", _SHARED, f"{_FUNCTION} reason",
    "1 while its Ready condition is false")
SEATS = _add("hotseat_seats", _SHARED, "",
    "Seats that have a serving instance")

_add = _Topic("Pools and claims")
INSTANCES = _add("hotseat_instances", _SHARED, f"{_POOL} phase",
    "Instances that run")
POOL_MAX = _add("hotseat_pool_max_instances", _SHARED, _POOL,
    "Its `maxInstances`")
POOL_WARM_TARGET = _add("hotseat_pool_warm_target", _SHARED, _POOL,
    "How many instances it means to keep warm")
POOL_NOT_READY = _add("hotseat_pool_not_ready", _SHARED, f"{_POOL} reason",
    "1 while its Ready condition is false")
CLAIM_ATTEMPTS = _add("hotseat_claim_attempts_total", _COUNTER, f"{_POOL} result",
    "Writes to claim a warm instance: `won`, `conflict` if it had changed or gone, or `error`")
CLAIM_FALLBACKS = _add("hotseat_claim_fallbacks_total", _COUNTER, _POOL,
    "Attempts at an instance in another controller's share")
CLAIM_WAITS = _add("hotseat_claim_wait_seconds", _HISTOGRAM, _POOL,
    "The waits of claims that found nothing warm, however they ended")
CLAIMS_WAITING = _add("hotseat_claims_waiting", _GAUGE, _POOL,
    "Claims that wait for a warm instance now")
CLAIM_DURATION = _add("hotseat_claim_duration_seconds", _HISTOGRAM, _POOL,
    "From deciding to claim until the instance served, with any wait and restore")

_add = _Topic("Snapshots and groups")
SNAPSHOTS = _add("hotseat_snapshot_operations_total", _COUNTER, "operation result",
    "Each `save` of a serving seat, `restore` into a stateful instance, and `conclude` after one "
    "has gone: `ok` or `failed`")
SNAPSHOT_DURATION = _add("hotseat_snapshot_duration_seconds", _HISTOGRAM, "operation",
    "Of those that succeeded")
SNAPSHOT_BYTES = _add("hotseat_snapshot_workspace_bytes_total", _COUNTER, "operation",
    "The sizes of their workspaces")
SNAPSHOT_SENT = _add("hotseat_snapshot_sent_bytes_total", _COUNTER, "",
    "What saves of serving seats sent to the store")
UNSAVED = _add("hotseat_unsaved_seats", _SHARED, _FUNCTION,
    "Seats whose last save failed, and that cannot hibernate")
HIBERNATING = _add("hotseat_longest_hibernation_seconds", _SHARED, _FUNCTION,
    "The age of its oldest unfinished save, or of its oldest stateful instance that is stopping")
HIBERNATIONS = _add("hotseat_hibernations", _SHARED, "phase",
    "Hibernation resources")
GROUPS = _add("hotseat_groups", _SHARED, "phase",
    "Groups")
GROUP_MEMBERS = _add("hotseat_group_members", _SHARED, "phase",
    "The members of all groups")

_add = _Topic("Controllers")
BUILD = _add("hotseat_build_info", _GAUGE, "version",
    "Always 1")
CONTROLLERS = _add("hotseat_controllers", _SHARED, "",
    "This controller, and the others in the ring")
CONTROLLERS_LINKED = _add("hotseat_controllers_linked", _SHARED, "",
    "This controller, and the others in the ring that it reaches")
RING_SHARE = _add("hotseat_ring_share_ratio", _GAUGE, "",
    "This controller's part of all keys")
EVENTS = _add("hotseat_events_total", _COUNTER, "type reason",
    "Events about pools, seats and groups")
QUEUE_DEPTH = _add("hotseat_work_queue_depth", _GAUGE, "queue",
    "Keys that wait to be reconciled")
QUEUE_RUNNING = _add("hotseat_work_queue_longest_running_seconds", _GAUGE, "queue",
    "The age of the oldest reconcile that has not ended")
QUEUE_DURATION = _add("hotseat_work_queue_duration_seconds", _HISTOGRAM, "queue",
    "Reconciles that ended")
QUEUE_FAILURES = _add("hotseat_work_queue_failures_total", _COUNTER, "queue",
    "Reconciles that failed, and are tried again")
CPU = _add("process_cpu_seconds_total", _COUNTER, "",
    "Processor time of the controller's own process")

_add = _Topic("Kubernetes")
INFORMER_LAG = _add("hotseat_informer_lag_seconds", _HISTOGRAM, "resource",
    "From the API server's answer to a call until the watch brought the same version")
INFORMER_BEHIND = _add("hotseat_informer_behind_seconds", _GAUGE, "resource",
    "The age of the oldest such version that the watch has yet to bring")
INFORMERS_BROKEN = _add("hotseat_informers_broken", _GAUGE, "resource",
    "Watches that are failing")
API_CALLS = _add("hotseat_kubernetes_requests_total", _COUNTER, "verb resource code",
    "Calls to the API server, by HTTP status; 0 if none came")
# fmt: on
