import time

import psutil


def until(condition, seconds=30):
    """The first true value of `condition()`. A long wait asks less often, to spare the cores."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"still {value!r} after {seconds} s"
        time.sleep(min(max(0.02, waited / 20), 0.1))
    return value


def alive(pid):
    """A process shows as a zombie once its first thread has ended. The others hold its sockets."""
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False
