"""An agent's tool loop. `decide` follows a script; put a call of your model in its place."""

import json
from collections.abc import Callable

import hotseat

BUGGY = "def mean(numbers):\n    return sum(numbers) // len(numbers)\n"
TEST = "from stats import mean\nassert mean([1, 2]) == 1.5, mean([1, 2])\nprint('passed')\n"


def tools(box: hotseat.Sandbox) -> dict[str, Callable[..., str]]:
    """Each gives text for the model. A failure is something to read, so none raises for it."""

    def shell(command: str) -> str:
        result = box.run(command, timeout=30, max_output=4000)
        return f"{result.stdout}{result.stderr}[exit {result.exit_code}]"

    def python(code: str) -> str:
        cell = box.python(code, timeout=30, max_output=4000)
        return cell.stdout + (cell.error.traceback if cell.error else cell.text or "")

    def write(path: str, text: str) -> str:
        return f"wrote {box.files.write(path, text).size} bytes"

    return {"shell": shell, "python": python, "write": write, "read": box.files.read}


def decide(history: list[tuple[str, str]]) -> tuple[str, dict[str, str]] | None:
    """The next tool and its arguments, from each earlier tool and what it gave."""
    tool, seen = history[-1] if history else ("write", "")
    if tool == "write":
        return "shell", {"command": "python -B test_stats.py"}
    if tool == "shell" and "AssertionError" in seen:
        return "read", {"path": "stats.py"}
    if tool == "read":
        return "write", {"path": "stats.py", "text": seen.replace("//", "/")}
    if tool == "shell" and "passed" in seen:
        return "python", {"code": "from stats import mean\nmean([3, 4, 8, 10])"}
    return None


def main() -> None:
    with hotseat.local() as client, client.sandbox("chat-42") as box:
        box.files.write("stats.py", BUGGY)
        box.files.write("test_stats.py", TEST)
        history: list[tuple[str, str]] = []
        while len(history) < 10 and (step := decide(history)):
            tool, arguments = step
            try:
                seen = tools(box)[tool](**arguments)
            except (hotseat.NotFound, hotseat.BadRequest) as error:
                seen = str(error)
            print(f"> {tool} {json.dumps(arguments)}\n{seen}")
            history.append((tool, seen))


if __name__ == "__main__":
    main()
