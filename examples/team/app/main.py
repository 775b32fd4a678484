"""A main agent that shares out the counting of primes, and the sub-agents that count."""

import json
import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

GROUP = os.environ["HOTSEAT_GROUP_URL"]
TASKS = [f"{start}-{start + 100_000}" for start in range(0, 400_000, 100_000)]
# In the workspace, so it outlives the process.
RESULTS = Path("results.json")


def ask(path):
    with urlopen(GROUP + path) as answer:
        return json.load(answer)


def hand_out():
    """One task for each sub-agent."""
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    agents = [member["name"] for member in ask("")["members"] if member["role"] == "agent"]
    given = dict(zip((task for task in TASKS if task not in results), agents, strict=False))
    with ThreadPoolExecutor() as threads:
        counts = threads.map(ask, [f"/{agent}/{task}" for task, agent in given.items()])
        results.update(zip(given, counts, strict=True))
    RESULTS.write_text(json.dumps(results))
    return {
        "done": len(results),
        "left": len(TASKS) - len(results),
        "primes": sum(results.values()),
    }


def count_primes(task):
    start, end = map(int, task.split("-"))
    return sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in range(max(start, 2), end))


def app(environ, start_response):
    is_main = os.environ["HOTSEAT_ROLE"] == "main"
    answer = hand_out() if is_main else count_primes(environ["PATH_INFO"].strip("/"))
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(answer).encode() + b"\n"]
