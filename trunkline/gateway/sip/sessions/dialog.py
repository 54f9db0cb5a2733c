"""A dialog's identity, sequence numbers and route (RFC 3261 12)."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from sipmessage import Message, Request

from trunkline.common.network import Address, as_ip, is_private
from trunkline.gateway.sip.interfaces import DEFAULT_PORTS, Hop, NextHop, Target
from trunkline.gateway.sip.syntax import messages
from trunkline.gateway.sip.syntax.fields import Party, Uri, items


@dataclass
class Dialog:
    """The state of one dialog, from which its requests are built."""

    call_id: str
    local_party: str  # the whole header, tag included
    remote_party: str
    target: str
    flow: Hop  # by which the dialog was set up
    routes: list[str] = field(default_factory=list)
    alias: Address | None = None  # what the peer on that flow calls itself in its Via
    secure: bool = False
    local_sequence: int = 0
    remote_sequence: int = -1
    reopens: bool = False  # its flow is a connection to open whenever it is closed
    listening_port: int | None = None  # the peer's last Contact's that was not the flow's own

    def refresh_target(self, message: Message) -> None:
        with contextlib.suppress(ValueError):
            for contact in items(message, "Contact")[:1]:
                self.target = (uri := Party.parse(contact).uri).bare
                if (uri.host, uri.port) != self.flow.address:  # which baresip's responses name
                    self.listening_port = uri.port or DEFAULT_PORTS[self.flow.transport]

    def contact(self, own: Address, hop: Hop) -> str:
        if self.secure:
            return f"<sips:trunkline@{own}>"
        return f"<sip:trunkline@{own}{f';transport={hop.transport}' * hop.reliable}>"

    def next_hop(self) -> NextHop:
        """Where its requests go: over the flow, wherever that leads to the next hop."""
        flow, uri = self.flow, self._next_uri()
        if not (target := uri.target()):
            return NextHop(Target(flow.transport, *flow.address), flow)
        unsaid = "transport" not in uri.parameters
        if flow.transport == "tls":  # never less than it began with
            target, unsaid = target._replace(transport="tls"), True
        named = Address(target.host, target.port or DEFAULT_PORTS[target.transport])
        hidden = is_private(named.host) and not (self.routes or is_private(flow.address.host))
        if flow.reliable:
            near = named.host in (flow.address.host, self.alias and self.alias.host)
            same_transport = unsaid or target.transport == flow.transport
            same = same_transport and (near or hidden or not as_ip(named.host))
        else:
            same = target.transport == "udp" and (named == self.alias or hidden)
        return NextHop(target, flow if same else None, flow, self.reopens)

    def request(
        self,
        method: str,
        via: str,
        headers: Mapping[str, str] = {},
        body: bytes = b"",
        sequence: int | None = None,
    ) -> Request:
        """Builds the next request (12.2.1.1). An ACK has its INVITE's `sequence`."""
        self.local_sequence += sequence is None
        uri, routes = self.target, self.routes
        if routes and "lr" not in (hop := self._next_uri()).parameters:
            uri, routes = hop.bare, [*routes[1:], f"<{uri}>"]  # a strict router wants to be the URI
        identity = {
            "Via": via,
            "Route": ", ".join(routes),
            "From": self.local_party,
            "To": self.remote_party,
            "Call-ID": self.call_id,
            "CSeq": f"{self.local_sequence if sequence is None else sequence} {method}",
        }
        return messages.new_request(method, uri, {**identity, **headers}, body)

    def _next_uri(self) -> Uri:
        return Party.parse(self.routes[0]).uri if self.routes else Uri.parse(self.target)
