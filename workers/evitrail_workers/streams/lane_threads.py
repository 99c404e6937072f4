"""One worker in every lane: a consumer and a heartbeat for each, on threads of their own.

So a lane that is down, or hangs, holds up no other.
"""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from evitrail_workers.store.resources import Resources
from evitrail_workers.streams.consumer import Consumer
from evitrail_workers.streams.handoff import Entry
from evitrail_workers.streams.heartbeat import Heartbeat
from evitrail_workers.streams.worker_connection import REDIS_ERRORS

_POLL_SECONDS = 0.05
_CONNECT_SECONDS = 4
# A thread that is back from Redis waits this long for the GIL, in place of Python's 5 ms.
_SWITCH_SECONDS = 0.0005


class LaneThreads:
    def __init__(self, url: str, first: Consumer, resources: Resources) -> None:
        """`first` is the consumer in the first lane. Its thread is the caller's to give."""
        self.first = first
        self.count = 1
        self._url = url
        self.resources = resources
        self.heartbeats = [Heartbeat(url, first, resources, self._follow)]
        self._threads: list[threading.Thread] = []
        self.is_ready = False
        self._is_closed = False
        self._adding = threading.Lock()

    def open(self, lanes: int) -> None:
        """A lone lane must answer at once. Of several, each is joined as soon as it does."""
        self._follow(lanes, checks_server=False)
        self.heartbeats[0].start(must_connect=lanes == 1)

    def announce_ready(self) -> None:
        with self._adding:
            self.is_ready = True
            for heartbeat in self.heartbeats:
                heartbeat.beat.ready = True
        self.beat_now()

    def beat_now(self) -> None:
        for heartbeat in self.heartbeats:
            heartbeat.beat_now()

    def give_up_stuck(self, entry: Entry) -> None:
        """See `Consumer.give_up_stuck`."""
        for heartbeat in self.heartbeats:
            if entry.stream == heartbeat.consumer.stream:
                heartbeat.has_connected.wait(_CONNECT_SECONDS)
                with suppress(*REDIS_ERRORS):
                    if connection := heartbeat.connection:
                        heartbeat.consumer.give_up_stuck(connection, entry)

    def serve(self, consumer: Consumer, lane: int = 0) -> None:
        """Any error ends the connection, and the consumer goes on with the heartbeat's next one."""
        while not consumer.is_stopping:
            connection = self.heartbeats[lane].connection
            if not self.is_ready or connection is None or connection.error:
                time.sleep(_POLL_SECONDS)
                continue
            try:
                consumer.consume(connection)
            except Exception as error:
                connection.fail(error)

    def stop(self) -> None:
        """Takes no lock, so a signal handler may call it."""
        self.first.is_stopping = True
        for consumer in self.first.followers:
            consumer.is_stopping = True

    def close(self) -> None:
        """Lets each lane finish what it holds, and then ends the leases."""
        with self._adding:
            self._is_closed = True
        self.stop()
        for thread in self._threads:
            thread.join()
        for heartbeat in self.heartbeats:
            heartbeat.close()

    def _follow(self, lanes: int = 1, checks_server: bool = True) -> int:
        """Joins the lanes that are new to it, and says how many it knows of."""
        with self._adding:
            self.count = max(self.count, lanes)
            while len(self.heartbeats) < self.count and not self._is_closed:
                consumer = self.first.in_lane(len(self.heartbeats))
                if consumer is None:
                    break
                self._add(consumer, checks_server)
            return self.count

    def _add(self, consumer: Consumer, checks_server: bool) -> None:
        self.first.followers.append(consumer)
        consumer.is_stopping = self.first.is_stopping
        heartbeat = Heartbeat(self._url, consumer, self.resources, self._follow, checks_server)
        heartbeat.beat.ready = self.is_ready
        self.heartbeats.append(heartbeat)
        heartbeat.start(must_connect=False)
        self._threads.append(start_consuming(partial(self.serve, consumer, consumer.keys.lane)))


def start_consuming(work: Callable[[], None]) -> threading.Thread:
    """Starts a thread that passes requests on beside others in this process."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    thread = threading.Thread(target=work, name="consumer", daemon=True)
    thread.start()
    return thread
