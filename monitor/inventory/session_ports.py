"""Counts all that a session serves under the port that its client came to. Pure.

Passive FTP listens on a new port for each transfer, and no baseline could be learned of those.
"""

from collections.abc import Collection

from fastpath.probes.readings import Activity, StackSample, Tally


class SessionPorts:
    def __init__(self) -> None:
        self._ports: dict[int, int] = {}  # by the serial of a live session

    def relabel(self, activity: Activity, master_ports: Collection[int]) -> None:
        """Until a task has answered on one of its master's ports, it keeps its own."""
        serial = activity.task.serial
        if master_ports and serial not in self._ports:
            answered = (t.port for t in activity.tallies if t.port and t.port in master_ports)
            if port := next(answered, None):
                self._ports[serial] = port
        if port := self._ports.get(serial):
            moved: list[Tally | StackSample] = [*activity.tallies, *activity.stacks]
            for each in moved:
                if each.port and each.port not in master_ports:
                    each.port = port
            activity.tls = [sign for sign in activity.tls if sign.port == port]
            if activity.exited:
                del self._ports[serial]
