from harness import function, pool, until


def test_each_tenant_gets_a_warm_process_of_its_own_and_keeps_it(up):
    server = up(pool(), function())
    until(lambda: len(server.instances("Warm")) == 2)
    warm = {instance["pid"] for instance in server.instances("Warm")}

    first, other, again = (server.call(tenant=tenant) for tenant in ("acme", "globex", "acme"))

    assert [a.start for a in (first, other, again)] == ["claimed", "claimed", "reused"]
    assert {first.json["pid"], other.json["pid"]} == warm
    assert (again.instance, again.json["served"]) == (first.instance, 2)
    assert (first.json["tenant"], other.json["tenant"]) == ("acme", "globex")
