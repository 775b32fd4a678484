from collections import Counter

from harness import until


def test_a_seat_scales_on_the_kubelets_readings_and_gives_a_pod_up_to_a_newcomer(project, declared):
    scale = {"targetMemory": "5Mi", "max": 2}
    project.apply(*declared(pool_spec={"maxInstances": 2}, scale=scale, queue={"timeout": "90s"}))

    def shares():
        return Counter(i["tenant"] for i in project.items("instances") if i["phase"] == "Serving")

    project.served(tenant="large")
    until(lambda: shares() == {"large": 2}, 90)

    project.served(tenant="newcomer")

    assert shares() == {"large": 1, "newcomer": 1}
    reasons = {event["reason"]: event["message"] for event in project.items("events")}
    assert "Mi on average" in reasons["ScaledUp"]
    assert "maxInstances" in reasons["Evicted"]
