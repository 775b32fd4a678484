import yaml

from harness import until
from harness.lab import PROJECT

NOTES = PROJECT / "examples" / "notes"


def test_the_notes_example_is_exported_to_a_cluster_and_the_commands_work_there(project, up):
    laptop, cluster, name = (
        up(arguments=[str(NOTES)]),
        project.hotseat,
        f"notes.{project.namespace}",
    )
    laptop.call(tenant="Zoë/1", function="notes", method="POST", body="buy milk")
    pool, function = yaml.safe_load_all((NOTES / "hotseat.yaml").read_text())
    function["spec"]["code"]["path"] = str(NOTES / "app")
    project.apply(pool, function)
    archive = str(laptop.folder / "moved.tar")

    laptop.cli("hibernate", "notes", "-t", "Zoë/1", "--hold")
    laptop.cli("snapshot", "export", "notes", archive, "-t", "Zoë/1")
    cluster.cli("snapshot", "import", name, archive, "-t", "Zoë/1")
    cluster.cli("fork", name, "-t", "Zoë/1", "--to", "copy")

    woken = project.served(tenant="copy", function="notes")
    assert (woken.start, woken.json["notes"]) == ("woken", ["buy milk"])
    cluster.cli("hibernate", name, "-t", "copy", "--hold")
    assert project.call(tenant="copy", function="notes").error == "held"
    cluster.cli("wake", name, "-t", "copy", "--for", "1h")
    seats = {"Zoë/1": "Hibernated", "copy": "Active"}
    until(lambda: {s["tenant"]: s["phase"] for s in project.items("seats")} == seats)
    cluster.cli("snapshot", "export", name, archive, "-t", "copy")
    assert "purged of 2 seats" in cluster.cli("delete", "function", name, "--purge").stdout
    until(lambda: not project.items("seats"))
