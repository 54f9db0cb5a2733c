"""What carries a channel's audio: RTP over UDP, WebRTC, Twilio's WebSocket or AudioSocket."""

from trunkline.media.channel import Channel
from trunkline.media.control import Route


class MediaTransport:
    """It hands its channel whatever arrives, and sends once a tick. Nothing here may block."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel

    def send(self, route: Route) -> None:
        raise NotImplementedError

    def flush(self) -> None:
        self.channel.report(self.channel.playout.flush())

    def tell(self, text: str) -> None:
        """For a far end that can show text."""

    def close(self) -> None:
        raise NotImplementedError
