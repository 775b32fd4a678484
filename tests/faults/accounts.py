"""Holds what one tenant is told against what it was told before, and what the store has held."""

from faults.score import Breach


class Account:
    """Its tenant sends one request at a time. `stored` is the highest count seen in the store."""

    def __init__(self, score, tenant, *, stateful):
        self.tenant, self.stateful = tenant, stateful
        self.count = self.stored = 0
        self._score = score
        self._in_doubt = 0  # requests that failed, and may have run or may yet
        self._instances = []

    def failed(self, failure):
        self._in_doubt += 1
        self._score.request(self.tenant, failure)

    def answered(self, answer, stored_before):
        self._score.request(self.tenant)
        said = answer.json
        if not self.tenant == said["tenant"] == said["owner"]:
            self._breach(Breach.CROSSED, f"was answered {said} by {answer.instance}")
        elif self.stateful:
            self._follow_instance(answer.instance)
            self._follow_count(said["count"], answer, stored_before)

    def seen_in_store(self, owner, count):
        """Of its newest confirmed snapshot. One thread alone may call this."""
        if owner != self.tenant:
            self._breach(Breach.CROSSED, f"has a snapshot of {owner}'s")
            return
        if count < self.stored:
            self._breach(Breach.LOST, f"had {self.stored} in the store, which now has {count}")
        self.stored = count

    def _follow_instance(self, instance):
        if instance in self._instances[:-1]:
            self._breach(
                Breach.TWO_INSTANCES, f"went from {self._instances[-1]} back to {instance}"
            )
        if [instance] != self._instances[-1:]:
            self._instances.append(instance)

    def _follow_count(self, count, answer, stored_before):
        how = f"went from {self.count} to {count} ({answer.start}, {answer.instance})"
        if count <= stored_before:
            self._breach(Breach.LOST, f"{how}, though the store had {stored_before}")
        elif count <= self.count and answer.start != "recovered":
            self._breach(Breach.WENT_BACK, how)
        elif (unanswered := count - self.count - 1) > self._in_doubt:
            self._breach(Breach.RAN_TWICE, how)
        elif unanswered > 0:
            self._in_doubt -= unanswered
        self.count = count

    def _breach(self, kind, detail):
        self._score.breach(kind, f"{self.tenant} {detail}")
