import json
import tarfile

import pytest
from releases.storing import APP, KINDS, STORED

from harness import function, pool, until
from harness.sleepers import Seat
from hotseat.model.keys import Key, SeatKey
from hotseat.snapshots.seat_index import repository_name

pytestmark = pytest.mark.parametrize("release", sorted(STORED.iterdir()), ids=lambda p: p.name)


def unpack(archive, folder):
    with tarfile.open(archive) as tar:
        tar.extraction_filter = getattr(tarfile, "tar_filter", None)  # From Python 3.11.4.
        tar.extractall(folder)


def expected_of(release):
    return json.loads((release / "expected.json").read_text())


def within(now, then):
    """What `now` says of the fields that there were `then`."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: within(now.get(name), value) for name, value in then.items()}
    if isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        return [*map(within, now, then)]
    return now


def without_nulls(value):
    if isinstance(value, dict):
        return {name: without_nulls(each) for name, each in value.items() if each is not None}
    return [*map(without_nulls, value)] if isinstance(value, list) else value


def declared(resources):
    return [{"uid": each["metadata"]["uid"], "spec": each["spec"]} for each in resources]


def test_a_state_folder_of_an_earlier_release_opens_whole(up, release):
    server, expected = up(start=False), expected_of(release)
    unpack(release / "state-folder.tar.gz", server.state)
    server.start()

    for kind in KINDS:
        then = declared(expected["resources"][kind])
        assert within(declared(server.items(kind)), then) == then
    then = expected["events"]
    assert within(server.items("events")[: len(then)], then) == then
    assert {seat["tenant"] for seat in server.items("seats")} == set(expected["files"])
    for tenant, then in expected["snapshots"].items():
        assert within(server.items("snapshots", function="app", tenant=tenant), then) == then
    headers = {"Host": "guarded.example.com", "X-Hotseat-Token": expected["callersToken"]}
    assert server.call(function=None, headers=headers).status == 200
    assert {server.call(tenant=tenant).error for tenant in ("held", "team/main")} == {"held"}

    server.api("DELETE", "/api/v1/hibernations/default/hold")
    [team] = expected["resources"]["groups"]
    team = {**team, "metadata": {"name": "team"}, "spec": team["spec"] | {"suspend": False}}
    server.apply_now(team)
    for tenant, files in expected["files"].items():
        until(lambda tenant=tenant: server.call(tenant=tenant).error != "held")
        assert server.call(tenant=tenant).json == files
    assert server.call(tenant="deleted").json == {}

    acme = Seat(server, "acme")
    oldest = [each["tag"] for each in expected["snapshots"]["acme"] if each["workspaceBytes"]][-1]
    assert acme.command("POST", "snapshots/restore", tag=oldest).status == 200
    assert acme.call().json == expected["firstFilesOfAcme"]


def test_a_cluster_keeps_every_field_of_an_earlier_releases_resources(api_lab, release):
    namespace = api_lab.create_namespace(f"release-{release.name.replace('.', '-')}")
    for kind, resources in expected_of(release)["resources"].items():
        path = f"/apis/hotseat.dev/v1/namespaces/{namespace}/{kind}"
        for resource in map(without_nulls, resources):
            name, then = resource["metadata"]["name"], {p: resource[p] for p in ("spec", "status")}
            api_lab.apply(resource | {"metadata": {"name": name, "namespace": namespace}})
            status = json.dumps({"status": then["status"]})
            patch = ("--subresource", "status", "--type", "merge", "--patch", status)
            api_lab.kubectl("patch", f"{kind}.hotseat.dev", name, "-n", namespace, *patch)

            [now] = [each for each in api_lab.items(path) if each["metadata"]["name"] == name]
            assert within(now, then) == then


def test_a_snapshot_of_an_earlier_release_wakes_in_a_new_installation(up, release):
    server = up(pool(), function(code={"inline": APP}, state="workspace"))
    first = Seat(server, "first")  # The store is made when a seat first needs it.
    first.call(method="POST")
    first.hibernate()
    seat = SeatKey(Key("default", "app"), "acme")
    repository = server.state / "snapshots" / repository_name(seat.function, seat.digest())
    unpack(release / "snapshot.tar.gz", repository)

    answer = server.call(tenant="acme")

    assert (answer.start, answer.json) == ("woken", expected_of(release)["files"]["acme"])
