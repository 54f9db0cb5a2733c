"""What a session tells its listener."""

from dataclasses import dataclass

from trunkline.media.control import Route


@dataclass(frozen=True)
class Connected:
    """The event that media may flow. It comes again after each new offer and answer."""

    route: Route


@dataclass(frozen=True)
class InfoDtmf:
    """The event that a DTMF digit has come by INFO."""

    digit: str


@dataclass(frozen=True)
class Ended:
    """A session's last event."""

    reason: str
    detail: str = ""


Event = Connected | InfoDtmf | Ended
