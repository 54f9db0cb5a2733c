"""Decides whether a call's audio went only one way."""

from collections import Counter

_LEAST_TICKS = 150  # 3 s, of ticks or of packets
_LEAST_REPORTS = 2


class OneWayDetector:
    """Judges only the time in which both ends should hear: not ringing, hold or teardown.

    `counts` are the channel's, for the whole call. The channel keeps `ticks` and `strays`.
    """

    def __init__(self, counts: Counter[str]) -> None:
        self.talking = False
        self.ticks = 0  # while talking
        self.strays = 0  # while talking, since the last packet that was taken
        self._counts = counts
        self._received_elsewhere = self._failed_sends = self._failed_before = 0

    def set_talking(self, talking: bool) -> None:
        failed = self._counts["rtp_send_failed"]
        if self.talking:
            self._failed_sends += failed - self._failed_before
        self.talking, self._failed_before = talking, failed

    def forget_received(self) -> None:
        """Discounts the packets so far: a network's ringback says nothing of who answers."""
        self._received_elsewhere = self._counts["rtp_received"]

    def finish(self, unheard_reports: int) -> str | None:
        """The record's `one_way_audio`. Those are the peer's reports that none of ours came."""
        self.set_talking(False)
        if self.ticks < _LEAST_TICKS:
            return None
        if self._counts["rtp_received"] == self._received_elsewhere or self.strays >= _LEAST_TICKS:
            return "nothing_received"
        if unheard_reports >= _LEAST_REPORTS or self._failed_sends >= _LEAST_TICKS:
            return "nothing_delivered"
        return None
