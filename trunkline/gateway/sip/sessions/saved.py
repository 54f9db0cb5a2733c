"""A session as plain data, from which another gateway can resume it. It holds no secrets."""

import string
from urllib.parse import quote, unquote

import msgspec

from trunkline.common.network import Address
from trunkline.gateway.sip.interfaces import Hop
from trunkline.gateway.sip.sessions.dialog import Dialog
from trunkline.gateway.sip.sessions.offer_answer import SavedMedia
from trunkline.gateway.sip.syntax.fields import Uri
from trunkline.gateway.sip.syntax.identity import Identity
from trunkline.gateway.sip.syntax.messages import RAW

_PLAIN = string.punctuation.replace("%", " ")


class SavedDialog(msgspec.Struct, frozen=True):
    """A `Dialog`. Its text is percent-encoded, as a peer's bytes need not be UTF-8."""

    call_id: str
    local_party: str
    remote_party: str
    target: str
    flow: Hop
    routes: tuple[str, ...]
    alias: Address | None
    secure: bool
    local_sequence: int
    remote_sequence: int
    reopens: bool
    listening_port: int | None

    @classmethod
    def of(cls, dialog: Dialog) -> "SavedDialog":
        return cls(
            _escaped(dialog.call_id),
            _escaped(dialog.local_party),
            _escaped(dialog.remote_party),
            _escaped(dialog.target),
            dialog.flow,
            tuple(map(_escaped, dialog.routes)),
            dialog.alias,
            dialog.secure,
            dialog.local_sequence,
            dialog.remote_sequence,
            dialog.reopens,
            dialog.listening_port,
        )

    def restored(self) -> Dialog:
        return Dialog(
            _raw(self.call_id),
            _raw(self.local_party),
            _raw(self.remote_party),
            _raw(self.target),
            self.flow,
            list(map(_raw, self.routes)),
            self.alias,
            self.secure,
            self.local_sequence,
            self.remote_sequence,
            self.reopens,
            self.listening_port,
        )


class SavedParty(msgspec.Struct, frozen=True):
    """The far end's `Identity`, and whom the peer last named, which may be in another form."""

    claimed: str
    asserted: str
    private: bool
    last_named: str

    @classmethod
    def of(cls, party: Identity, last_named: Uri | None) -> "SavedParty":
        claimed, asserted, last = (
            _escaped(uri.without_password) if uri else ""
            for uri in (party.claimed, party.asserted, last_named)
        )
        return cls(claimed, asserted, party.private, last)

    def restored(self) -> tuple[Identity, Uri | None]:
        asserted, last = (
            Uri.parse(_raw(t)) if t else None for t in (self.asserted, self.last_named)
        )
        return Identity(Uri.parse(_raw(self.claimed)), asserted, self.private), last


class SavedSession(msgspec.Struct, frozen=True):
    """A resumable session. The trunk's password and headers are read from the config again."""

    dialog: SavedDialog
    media: SavedMedia
    timer: tuple[int, int]
    far_end: SavedParty
    first_hop: Hop
    placed: bool
    trunk: str
    signs: bool  # a call that was redirected may have lost the right to the password
    trunk_headers: tuple[str, ...]  # and to some of those, which are named here


def _escaped(text: str) -> str:
    return quote(text, safe=_PLAIN, errors=RAW)


def _raw(text: str) -> str:
    return unquote(text, errors=RAW)
