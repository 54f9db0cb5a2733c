"""How the calls of one trunk are made."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from trunkline.gateway.sip.digest import Credentials
from trunkline.media.audio.codecs import SDP_CODECS


@dataclass(frozen=True)
class Profile:
    """The part of a trunk's settings that its SIP sessions need."""

    trunk: str = ""
    credentials: Credentials | None = None
    codecs: tuple[str, ...] = SDP_CODECS
    srtp: bool | None = None  # None: taken when it is offered, but not offered
    symmetric_rtp: bool | None = None
    dtmf: str = "auto"
    owns: Callable[[str], bool] = field(default=lambda host: False)
    """Whether an address is the trunk's, and so may be shown a digest of its password."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """For each INVITE to the trunk. They may hold a secret, so agents are not given them."""
    trust_identity: bool | None = None  # None: from the addresses that it `owns`

    def believes(self, host: str) -> bool:
        """Whether an identity that `host` asserts is taken as true."""
        return self.owns(host) if self.trust_identity is None else self.trust_identity
