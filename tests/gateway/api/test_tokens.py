"""A visitor holds a call token, and can neither read nor change its variables."""

import base64
import json

import jwt

from trunkline.gateway.api.tokens import Tokens

TOKENS = Tokens("the-api-token")


def issued(**variables):
    return TOKENS.issue("desk", "browser", {}, variables, 60)


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})


def test_only_gateways_with_the_same_api_token_read_the_variables():
    token = issued(customer="Zoë of Acme")
    assert Tokens("the-api-token").read(token).variables == {"customer": "Zoë of Acme"}
    assert Tokens("another-token").read(token) is None
    claims = claims_of(token)
    seen = json.dumps(claims).encode() + base64.urlsafe_b64decode(claims["variables"])
    assert b"Acme" not in seen and b"customer" not in seen
    assert len(issued(vip="no")) == len(issued(vip="yes, and for many years"))


def test_variables_cannot_be_replaced_swapped_or_dropped():
    token = issued(plan="free")
    (head, _, signature), claims = token.split("."), claims_of(token)
    del claims["variables"]
    others = claims_of(issued(plan="gold"))["variables"]
    for change in ({"variables": {"plan": "gold"}}, {"variables": others}, {}):
        body = base64.urlsafe_b64encode(json.dumps(claims | change).encode()).decode().rstrip("=")
        assert TOKENS.read(f"{head}.{body}.{signature}") is None
