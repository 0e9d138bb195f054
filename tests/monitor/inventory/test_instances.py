"""Hundreds of instances of one service."""

from fastpath.monitor.inventory.services import FEWEST_ENDED
from tests.support.replay import Replay
from tests.support.synthetic import IDENTITY, TASK, traffic


class Asked(Replay):
    """Notes whom the host is asked about, which takes a thread each time."""

    def __init__(self):
        self.asked = []
        super().__init__()

    def is_running(self, origin):
        self.asked.append(origin.pid)
        return super().is_running(origin)


def test_the_end_of_one_instance_asks_after_no_other():
    replay = Asked()
    first, *others = [replay.start(TASK, IDENTITY) for _ in range(400)]
    replay.play(1, *((task, traffic(fast=1)) for task in (first, *others)))
    replay.stop(first)
    replay.play(3)
    [deployment] = replay.service.deployments
    assert (replay.asked, len(deployment.origins)) == ([first.pid], 399)
    for task in others:
        replay.stop(task)
    replay.play(1)
    assert not deployment.record.live


def test_running_instances_do_not_crowd_out_the_last_to_end():
    replay, tasks = Replay(), []
    for number in range(90):
        tasks.append(replay.start(TASK, IDENTITY))
        replay.play(5, (tasks[-1], traffic(large=1)))
        if number >= 60:
            replay.stop(tasks.pop(0))
    ended = [d.record.number for d in replay.service.deployments if not d.record.live]
    assert ended == list(range(30 - FEWEST_ENDED, 30))
