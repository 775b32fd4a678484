from concurrent.futures import ThreadPoolExecutor

from harness import function, pool
from harness.diary import CODE, Diary


def test_a_sidecars_gate_keeps_one_limit_for_two_routers(project, tmp_path):
    project.apply(
        pool(runtime="exec", image=project.hotseat.image, warm={"min": 0}),
        function(
            code={"path": str(CODE)},
            command=["python", "main.py"],
            env={"DIARY": "/hotseat/workspace"},
            concurrency=1,
            scale={"max": 1},
        ),
    )
    routers = project.hotseat.pods_of("router")
    name = project.served().instance

    def call(number):
        return project.call("/?work=0.05", router=routers[number % 2])

    with ThreadPoolExecutor(12) as threads:
        answers = list(threads.map(call, range(12)))

    assert {(answer.status, answer.instance) for answer in answers} == {(200, name)}
    (tmp_path / "default").write_text(project.shell(name, "cat /hotseat/workspace/default"))
    assert Diary(tmp_path).story("default") == " ".join(["+? -?"] * 13)
