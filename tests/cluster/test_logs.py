import json
from datetime import UTC, datetime

from harness import until


def test_the_chart_logs_json_and_its_image_can_trace(project, declared):
    began = datetime.now(UTC).isoformat(timespec="seconds")
    project.apply(*declared())
    pod = project.served(tenant="acme").instance
    claimed = {"reason": "Claimed", "namespace": project.namespace, "tenant": "acme"}

    def lines():
        return map(json.loads, "".join(project.hotseat.logs(began).values()).splitlines())

    until(lambda: any(line.items() >= claimed.items() for line in lines()))
    script = "import os, hotseat.cli.otlp; print(os.environ['HOTSEAT_LOG_FORMAT'])"
    assert project.kubectl("exec", pod, "-c", "agent", "--", "python", "-c", script) == "json\n"
