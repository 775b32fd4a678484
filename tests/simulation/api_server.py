"""As much of a Kubernetes API server as Hotseat uses. `tests/contract` runs against it too."""

import itertools
from collections import defaultdict
from datetime import timedelta

import msgspec

from hotseat.backends.kubernetes.client import Refused
from hotseat.model.values import now

HOST = "api-server"
_POD_GRACE_SECONDS = 30


def stamp(seconds=0):
    return (now() + timedelta(seconds=seconds)).isoformat(timespec="seconds")


def _copy(value):
    return msgspec.json.decode(msgspec.json.encode(value))


def _selected(found, selector):
    labels = found["metadata"].get("labels", {})
    terms = (term.partition("=") for term in selector.split(",") if term)
    return all(name in labels and value in ("", labels[name]) for name, _, value in terms)


class ApiServer:
    """A stored object is never changed, only replaced. Listeners get the plural, old and new."""

    def __init__(self):
        self.objects = defaultdict(dict)  # by plural, then by namespace and name
        self.listeners = []
        self.watches = defaultdict(dict)  # by plural: each receiver, with its selector
        self._version = self._compacted = 1
        self._history = []
        self._managers = defaultdict(dict)  # of each annotation that was applied, by uid
        self._uids = itertools.count()

    def call(self, verb, address, body=None, query=None, manager=""):
        """The answer as JSON. Raises Refused."""
        query, body = query or {}, _copy(body)
        if verb == "list":
            found = self.objects[address.plural].values()
            items = [each for each in found if _selected(each, query.get("labelSelector", ""))]
            answer = {"metadata": {"resourceVersion": str(self._version)}, "items": items}
            return msgspec.json.encode(answer)
        name = address.name or body["metadata"]["name"]
        old = self.objects[address.plural].get((address.namespace, name))
        if verb == "create" or (verb == "apply" and not old and "uid" not in body["metadata"]):
            new = self._created(address, old, body)
        elif old is None:
            raise Refused(404, "NotFound", f'{address.plural} "{name}" not found')
        elif verb == "get":
            return b"" if address.part == "log" else msgspec.json.encode(old)
        elif verb == "delete":
            return msgspec.json.encode(self._delete(address.plural, old, body or {}))
        elif verb == "apply":
            new = self._applied(old, body, manager, forced="force" in query)
        else:
            new = _patched(old, body)
        if "dryRun" not in query:
            new = self._store(address.plural, old, new)
        return msgspec.json.encode(new)

    def watch(self, plural, selector, since, receiver):
        """`receiver` gets each line, until it is removed from `watches`. Raises Refused."""
        if since < self._compacted:
            raise Refused(410, "Expired", "too old resource version")
        self.watches[plural][receiver] = selector
        for of, found, line in self._history[since - self._compacted :]:
            if of == plural and _selected(found, selector):
                receiver(line)

    def compact(self):
        self._compacted, self._history = self._version, []

    def _created(self, address, old, body):
        if old is not None:
            raise Refused(409, "AlreadyExists", f"{address.plural} already exists")
        uid = f"uid-{next(self._uids)}"
        own = {"uid": uid, "generation": 1, "creationTimestamp": stamp()}
        body["metadata"] |= {"namespace": address.namespace, **own}
        if address.plural == "pods":
            del body["spec"]  # Nobody reads it.
        return body

    def _applied(self, old, body, manager, *, forced):
        given, new = body["metadata"], _copy(old)
        _require(old, given)
        metadata = new["metadata"]
        managers, annotations = self._managers[metadata["uid"]], given.get("annotations", {})
        for name, value in annotations.items():
            foreign = managers.get(name, manager) != manager
            if foreign and not forced and metadata["annotations"][name] != value:
                raise Refused(409, "Conflict", f'conflict with "{managers[name]}"')
        managers.update(dict.fromkeys(annotations, manager))
        for section in given.keys() & {"labels", "annotations"}:
            metadata.setdefault(section, {}).update(given[section])
        return new | body | {"metadata": metadata}

    def _delete(self, plural, old, options):
        _require(old, options.get("preconditions", {}))
        metadata, grace = old["metadata"], 0
        if plural == "pods" and old.get("status", {}).get("phase") == "Running":
            grace = options.get("gracePeriodSeconds", _POD_GRACE_SECONDS)
        if not grace and not metadata.get("finalizers"):
            self._publish(plural, old, _copy(old), "DELETED")
            return old
        if metadata.get("deletionGracePeriodSeconds", grace + 1) <= grace:
            return old
        marks = {"deletionTimestamp": stamp(grace), "deletionGracePeriodSeconds": grace}
        marks["generation"] = metadata["generation"] + 1
        return self._store(plural, old, old | {"metadata": metadata | marks})

    def _store(self, plural, old, new):
        if new == old:
            return old
        metadata = new["metadata"]
        if old and new.get("spec") != old.get("spec"):
            metadata["generation"] += 1
        if metadata.get("deletionGracePeriodSeconds") == 0 and not metadata.get("finalizers"):
            self._publish(plural, old, _copy(new), "DELETED")
        else:
            self._publish(plural, old, new, "MODIFIED" if old else "ADDED")
        return new

    def _publish(self, plural, old, new, kind):
        self._version += 1
        metadata = new["metadata"]
        metadata["resourceVersion"] = str(self._version)
        key = metadata["namespace"], metadata["name"]
        self.objects[plural][key] = new
        if kind == "DELETED":
            del self.objects[plural][key]
        line = msgspec.json.encode({"type": kind, "object": new}) + b"\n"
        self._history.append((plural, new, line))
        watches = self.watches[plural]
        selected = {selector: _selected(new, selector) for selector in set(watches.values())}
        for receiver, selector in watches.items():
            if selected[selector]:
                receiver(line)
        for listener in self.listeners:
            listener(plural, old, None if kind == "DELETED" else new)


def _require(old, preconditions):
    for name in ("uid", "resourceVersion"):
        if preconditions.get(name, old["metadata"][name]) != old["metadata"][name]:
            raise Refused(409, "Conflict", f"the object has another {name}")


def _patched(old, patch):
    new = _copy(old)
    for step in patch:
        *parents, last = (part.replace("~1", "/") for part in step["path"].split("/")[1:])
        place = new
        for parent in parents:
            place = place[parent]
        if step["op"] == "add":
            place[last] = step["value"]
        elif place.get(last) != step["value"]:
            raise Refused(422, "Invalid", f"the test of {step['path']} failed")
    _require(old, new["metadata"])
    return new
