import pytest

from harness import until


def test_every_replica_shows_the_whole_cluster_and_a_latecomer_counts_nothing_twice(fleet):
    fleet.declare(3)
    fleet.start_controllers("a", "b")
    first, second = fleet.start_routers("a", "b")
    fleet.await_warm(3)
    [tenant] = fleet.tenants_of("b", ["a", "b"], 1)
    for router in (first, second, second):
        assert fleet.call(router, tenant).status == 200

    def requests(name):
        return fleet.items(fleet.controllers[name], "activity")[0]["recent"]["requests"]

    until(lambda: [requests("a"), requests("b")] == [3, 3])
    fleet.start_controllers("c")
    late = fleet.controllers["c"]
    until(lambda: sorted(r["requests"] for r in fleet.items(late, "routers")) == [1, 2])
    fleet.call(second, tenant)

    until(lambda: [*map(requests, "abc")] == [4, 4, 1])
    for name, role in fleet.controllers.items():
        ring = fleet.items(role, "controllers")
        assert [(c["name"], c["routers"]) for c in ring] == [("a", 1), ("b", 1), ("c", 0)]
        assert [c["name"] for c in ring if c["answering"]] == [name]
        assert sum(c["share"] for c in ring) == pytest.approx(1)
        assert {router["controller"] for router in fleet.items(role, "routers")} == {"a", "b"}
        assert "had no instance" in fleet.items(role, "seats")[0]["scaling"]
        assert fleet.items(role, "findings") == []
