import http.client
import threading

from harness.waiting import until

_MAX_REQUESTS = 100_000


class Traffic:
    """Calls `send(caller_number)` from several threads until the block ends.

    `answers` has what each call returned or raised.
    """

    def __init__(self, send, callers=3):
        self.answers = []
        self._send = send
        self._done = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=[n]) for n in range(callers)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        self.let_through(len(self._threads))
        return self

    def __exit__(self, *error):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def let_through(self, count):
        goal = len(self.answers) + count
        until(lambda: len(self.answers) >= goal)

    @property
    def failures(self):
        return [answer for answer in self.answers if getattr(answer, "status", None) != 200]

    def _run(self, number):
        while not self._done.wait(0.002) and len(self.answers) < _MAX_REQUESTS:
            try:
                self.answers.append(self._send(number))
            except Exception as error:
                self.answers.append(error)

    @property
    def were_only_cut_off(self):
        """As by a router's death, which may also come between a response's head and its body."""
        return all(isinstance(each, OSError | http.client.IncompleteRead) for each in self.failures)
