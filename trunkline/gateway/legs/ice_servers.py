"""Where the gateway meets a browser: its own address, and the STUN and TURN servers."""

import base64
import hmac
import time

from trunkline.common.network import ANY_HOSTS
from trunkline.media.control import IceServer, WebRtc
from trunkline.settings.lines import WebRtcSettings
from trunkline.settings.loading import secret

_SPARE_S = 300


class IceServers:
    """The ICE settings of a browser's call, for both its ends."""

    def __init__(self, settings: WebRtcSettings, http_host: str, max_call_s: float) -> None:
        self.relay_only = settings.relay_only
        self._settings, self._lifetime_s = settings, int(max_call_s) + _SPARE_S
        self._password = self._shared = ""
        if settings.turn_password_env:
            self._password = secret("webrtc.turn_password_env", settings.turn_password_env)
        if settings.turn_secret_env:
            self._shared = secret("webrtc.turn_secret_env", settings.turn_secret_env)
        self._host = "127.0.0.1" if http_host == "localhost" else http_host
        if settings.advertise:
            self._host = ANY_HOSTS[":" in settings.advertise]
        elif settings.ice_servers and http_host not in ANY_HOSTS:
            self._host = ANY_HOSTS[0]

    def current(self) -> list[IceServer]:
        """Lists the servers. A shared secret gives one call's credentials (use-auth-secret)."""
        username, password = self._settings.turn_username or "", self._password
        if self._shared:
            username = f"{int(time.time()) + self._lifetime_s}:trunkline"
            signature = hmac.digest(self._shared.encode(), username.encode(), "sha1")
            password = base64.b64encode(signature).decode()
        return [
            IceServer(url, username, password) if url.startswith("turn") else IceServer(url)
            for url in self._settings.ice_servers
        ]

    def for_offer(self, offer: str) -> WebRtc:
        """Our end's settings. A gateway that knows its address asks no server for one."""
        advertise = self._settings.advertise or ""
        return WebRtc(offer, self._host, advertise, [] if advertise else self.current())
