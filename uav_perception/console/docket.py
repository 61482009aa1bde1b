"""The alerts that an operator still has to see."""

from dataclasses import replace

from uav_perception.datatypes import Alert
from uav_perception.outputs.record.incident import Summary
from uav_perception.outputs.record.journal import Journal

MOST_SHOWN = 100


class Docket:
    """Open alerts, and alarms that nobody has acknowledged, or not since they were lost.

    They are kept in memory as well as in the journal, so a failed disk hides none.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._cases = {summary.id: summary for summary in journal.pending()}

    def __contains__(self, alert_id: int) -> bool:
        return alert_id in self._cases

    def shown(self) -> list[Summary]:
        """If there are too many, open ones come before ended ones, and alarms before the rest."""

        def urgency(own: Summary) -> tuple[bool, bool, bool, int]:
            return own.ended is None, own.needs_acknowledging, own.level == "alarm", own.began

        return sorted(self._cases.values(), key=urgency, reverse=True)[:MOST_SHOWN]

    def add(self, alert: Alert) -> None:
        """After a restart, past events come again; the journal knows what became of them."""
        if self._journal.add_alert(alert) and alert.id not in self._cases:
            pending = {summary.id: summary for summary in self._journal.pending()}
            if alert.id in pending:
                self._cases[alert.id] = pending[alert.id]
            if alert.id in pending or not self._journal.problem:
                return
        self._note(alert)

    def _note(self, alert: Alert) -> None:
        fresh = Summary(
            alert.id, alert.level, alert.stamp, alert.stamp, None, alert, False, False, ""
        )
        case = self._cases.get(alert.id, fresh)
        if alert.stamp < case.alert.stamp and alert.event != "end":
            return
        if alert.level == "alarm" and case.level != "alarm":
            case = replace(case, level="alarm", acknowledged=False)
        ended = alert.stamp if alert.event == "end" else None
        acknowledged = case.acknowledged or alert.reason == "overruled"
        self._cases[case.id] = replace(case, alert=alert, ended=ended, acknowledged=acknowledged)
        # To have acknowledged a drone is not to know that it has been lost.
        if (case.level, alert.reason) != ("alarm", "lost"):
            self._close_if_done(case.id)

    def acknowledge(self, alert_id: int) -> None:
        if case := self._cases.get(alert_id):
            self._cases[alert_id] = replace(case, acknowledged=True)
            self._close_if_done(alert_id)

    def _close_if_done(self, alert_id: int) -> None:
        case = self._cases[alert_id]
        if case.ended is not None and not case.needs_acknowledging:
            del self._cases[alert_id]
