from harness import Traffic, until


def test_three_routers_never_overlap_on_a_slot_or_get_a_fourth_instance_though_one_is_killed(
    up, diary, tenant
):
    function = diary.function("asgi", "app", concurrency=1, scale={"max": 3})
    server = up(diary.pools()[0], function, arguments=["--workers", "3"])

    with Traffic(lambda _: server.call("/?work=0.01", tenant, method="POST"), 20) as traffic:
        traffic.let_through(200)
        server.kill(max(server.routers(), key=lambda router: router.num_fds()).pid)
        traffic.let_through(200)
        until(lambda: len(server.routers()) == 3)
        claims = len(server.messages("Claimed"))

    assert traffic.were_only_cut_off, traffic.failures
    assert list(diary.most_at_once(tenant).values()) == [1, 1, 1]
    assert claims == 3
