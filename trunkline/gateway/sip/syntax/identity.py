"""Reads who a network says is calling, and whether that may be shown (RFC 3323, RFC 3325)."""

import contextlib
import re
from collections.abc import Mapping
from typing import NamedTuple

from sipmessage import Message

from trunkline.gateway.sip.syntax.fields import Party, Uri, items

ANONYMOUS = Uri.parse("sip:anonymous@anonymous.invalid")  # RFC 3323, 4.1.1.3
_NOBODY = {"anonymous", "restricted", "private", "withheld"}
_NAMING = re.compile(  # RFC 5379, 4.1, and STIR's Identity, which has the number in base64
    r"from|contact|reply-to|call-info|organization|subject|in-reply-to|identity|geolocation"
    r"|remote-party-id|referred-by|history-info|p-(?!called-party-id).*",
    re.I,
)
_LEAST_DIGITS, _LAST_DIGITS = 5, 7


class Identity(NamedTuple):
    """Who is at a call's far end."""

    claimed: Uri  # by From
    asserted: Uri | None = None
    private: bool = False

    @classmethod
    def of(cls, invite: Message, trusted: bool) -> "Identity":
        """Anyone may ask for privacy, but only a `trusted` peer can assert (RFC 3325, 5)."""
        claimed = Party.parse(invite.headers["From"]).uri
        older = _parties(invite, "Remote-Party-ID")  # a draft that PBXs still follow
        older = [each for each in older if each.parameters.get("party", "").lower() != "called"]
        named = [each.uri for each in _parties(invite, "P-Asserted-Identity") or older]
        named = [uri for uri in named if trusted and uri.user and not _is_anonymous(uri)]
        numbers = [uri for uri in named if re.fullmatch(r"\+?[0-9().-]+", uri.user)]
        wishes = set(re.findall(r"[a-z]+", " ".join(invite.headers.getlist("Privacy")).lower()))
        private = (
            not wishes.isdisjoint({"id", "user", "header"})
            or any(e.parameters.get("privacy", "off").strip('"').lower() != "off" for e in older)
            or (_is_anonymous(claimed) and "none" not in wishes)
        )
        return cls(claimed, next(iter(numbers or named), None), private)

    @property
    def public(self) -> Uri:
        """What it claims, as far as that may be passed on."""
        return ANONYMOUS if self.private else self.claimed

    @property
    def shown(self) -> str:
        """The number or name that a third party may be shown, if any."""
        return "" if self.private else (self.asserted or self.claimed).user

    def screen(self, headers: Mapping[str, str]) -> dict[str, str]:
        """The headers without those that would give a private caller away."""
        if not self.private:
            return dict(headers)
        numbers = [_digits(uri.user) for uri in (self.claimed, self.asserted) if uri]
        endings = [each[-_LAST_DIGITS:] for each in numbers if len(each) >= _LEAST_DIGITS]
        return {
            name: value
            for name, value in headers.items()
            if not (_NAMING.fullmatch(name) or any(each in _digits(value) for each in endings))
        }


def same_party(one: Uri, other: Uri) -> bool:
    """Whether they have one user, or one number in a national and an international form."""
    endings = {_digits(uri.user)[-_LAST_DIGITS:] for uri in (one, other)}
    return one.user == other.user or [len(each) for each in endings] == [_LAST_DIGITS]


def _parties(invite: Message, name: str) -> list[Party]:
    found = []
    for item in items(invite, name):
        with contextlib.suppress(ValueError):
            found.append(Party.parse(item))
    return found


def _is_anonymous(uri: Uri) -> bool:
    return uri.user.lower() in _NOBODY or uri.host == ANONYMOUS.host


def _digits(text: str) -> str:
    return re.sub(r"[^0-9]", "", text)
