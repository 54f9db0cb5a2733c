"""What carries a channel's audio: RTP over UDP, WebRTC, Twilio's WebSocket or AudioSocket."""

from trunkline.media.channel import Channel
from trunkline.media.control import Route


class MediaTransport:
    """The base of all transports. It feeds its channel, sends once a tick, and never blocks."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    def send(self, route: Route) -> None:
        raise NotImplementedError

    def flush(self) -> None:
        self.channel.report(self.channel.playout.flush())

    def tell(self, text: str) -> None:
        """Sends text, if the far end can show it."""

    def close(self) -> None:
        raise NotImplementedError
