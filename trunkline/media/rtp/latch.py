"""Decides whose packets belong to a call, and where ours go (symmetric RTP, RFC 7362)."""

from trunkline.common.network import Address, is_private
from trunkline.media.control import Route

_OVERLAP_PACKETS = 250


class Latch:
    """Picks a call's peer. The address in the SDP always wins; else the first one heard sticks."""

    def __init__(self) -> None:
        self.target = Address("", 0)
        self.source: Address | None = None
        self._named, self._hosts = self.target, tuple[str, ...]()
        self._symmetric: bool | None = None
        self._former: Address | None = None
        self._open, self._overlap, self._was_nat = True, 0, False

    def aim(self, named: Address, route: Route) -> None:
        """Takes the address from a new SDP. Every negotiation opens the latch again."""
        if named != self._named:
            # The old stream may run on for a moment, and must not take the new one's place.
            if old := self.source:
                self._former, self._overlap = old, _OVERLAP_PACKETS
                self._was_nat = old != self._named or not is_private(old.host)
            self.target, self.source = named, None
        self._named, self._symmetric, self._open = named, route.symmetric, True
        self._hosts = (named.host, route.signalling_host, self.target.host)

    def admits(self, source: Address) -> bool:
        if source in (self.source, self._named):
            return True
        if self.source == self._named or not self._open:
            return False
        return bool(self._symmetric) or source.host in self._hosts or source == self._former

    def heard(self, source: Address) -> None:
        """Notes a valid packet from a source that was admitted."""
        behind_nat = source.host != self._named.host and is_private(self._named.host)
        if source == self._former != self._named and self._overlap:
            self._overlap -= 1
            if behind_nat and self._was_nat and self._symmetric is not False:
                self.target = source  # until a better one is heard
        elif self._open or source != self.source:
            self.source, self._open, self._former = source, False, None
            follows = behind_nat if self._symmetric is None else self._symmetric
            self.target = source if follows else self._named
