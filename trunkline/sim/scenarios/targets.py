"""Whom scenarios call, and with what."""

import contextlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from trunkline.common.errors import TrunklineError
from trunkline.gateway.sip.syntax.fields import Uri
from trunkline.settings.value_types import checked_url
from trunkline.sim.phones import Phone
from trunkline.sim.phones.dialler import CallerIdentity, parse_target
from trunkline.sim.phones.impairments import Impairments
from trunkline.sim.scenarios import steps

PHONES = {"sip": "sip_phone", "pjsua2": "pjsua_phone", "webrtc": "webrtc_phone"}  # to modules
_SIP, _HTTP = "sip:demo@127.0.0.1:5060", "http://127.0.0.1:8080"


@dataclass(frozen=True)
class CallTarget:
    """The address to call, and the kind of phone that calls it. `api` is its gateway's, if known.

    For the phone "text", the address is one of the agents in `config`, or "" for its usual one.
    """

    address: str
    phone: str
    api: str | None = None
    config: Path | None = None

    @classmethod
    def of(cls, address: str | None, phone: str | None, api: str | None = None) -> "CallTarget":
        web = address.lower().startswith(("http://", "https://")) if address else phone == "webrtc"
        phone = phone or ("webrtc" if web else "sip")
        if phone not in PHONES:
            raise TrunklineError(f"There is no phone {phone!r}. There are: {', '.join(PHONES)}.")
        if web != (phone == "webrtc"):
            example = _SIP if web else _HTTP
            raise TrunklineError(f"The {phone} phone calls an address like {example}.")
        if phone == "pjsua2" and not importlib.util.find_spec("pjsua2"):
            raise TrunklineError('This phone needs pjsua2. Run: pip install "trunkline[pjsua2]"')
        if web:
            return cls(address or _HTTP, phone, _api(api or (address or _HTTP).partition("?")[0]))
        api = api or (None if address else _HTTP)  # a guess would send its token to a stranger
        return cls(parse_target(address or _SIP)[0], phone, _api(api) if api else None)

    @classmethod
    def in_text(cls, address: str | None, config: Path | None) -> "CallTarget":
        """`address` is an agent's name or number, or a SIP address that has one."""
        if address and ("@" in address or ":" in address):
            address = Uri.parse(parse_target(address)[0]).user
        return cls(address or "", "text", config=config)

    def dial(
        self, line: Impairments, seed: int, identity: CallerIdentity
    ) -> contextlib.AbstractAsyncContextManager[Phone]:
        kind = importlib.import_module(f"trunkline.sim.phones.{PHONES[self.phone]}")
        dial: Callable[..., contextlib.AbstractAsyncContextManager[Phone]] = kind.dial
        return dial(self.address, line, seed, identity)

    def lack(self, scenario: steps.Scenario) -> str | None:
        """Why this phone cannot run the scenario."""
        if self.phone == "pjsua2" and scenario.line.drift_ppm:
            return "pjsua2 keeps its own clock, so it cannot drift."
        sip_only = any(isinstance(s, steps.HoldStep | steps.ExpectTransfer) for s in scenario.steps)
        if scenario.answers and self.phone != "sip":
            return "Only the sip phone can answer a call."
        if scenario.answers and sip_only:
            return "A phone that has answered has no hold and no REFER."
        if self.phone == "webrtc" and sip_only:
            return "WebRTC has no hold and no REFER."
        return None


def _api(url: str) -> str:
    try:
        return checked_url(url, "http", "", query=False).rstrip("/").removesuffix("/v1")
    except ValueError:
        raise TrunklineError(f"{url!r} is not a gateway's HTTP address, such as {_HTTP}.") from None
