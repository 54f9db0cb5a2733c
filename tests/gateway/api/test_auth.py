import os
import socket

import pytest
from fastapi import HTTPException, Request

from trunkline.gateway.api.auth import Access
from trunkline.gateway.api.socket_owner import owner_of


async def status(token, headers):
    raw = [(name.encode(), value.encode()) for name, value in headers.items()]
    try:
        scope = {"type": "http", "method": "GET", "path": "/", "query_string": b""}
        await Access(token)(Request(scope | {"headers": raw}))
    except HTTPException as error:
        return error.status_code
    return 200


@pytest.mark.parametrize(
    ("headers", "wanted"),
    [
        ({"origin": "http://localhost:8080", "sec-fetch-site": "same-origin"}, 200),
        ({"host": "[::1]:8080"}, 200),
        ({"origin": "https://evil.example"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "rebound.example:8080", "origin": "http://rebound.example:8080"}, 403),
        ({"host": "[::1"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"x-forwarded-for": "192.0.2.1"}, 403),
    ],
)
async def test_without_a_token_only_this_machines_own_pages_are_let_in(headers, wanted):
    assert await status(None, {"host": "localhost:8080"} | headers) == wanted


@pytest.mark.parametrize("host", ["localhost", "gateway.example"])
async def test_with_a_token_nothing_else_counts(host):
    for given in ("Bearer secret", "bearer  secret"):
        assert await status("secret", {"host": host, "authorization": given}) == 200
    for given in ("", "Bearer", "secret", "Basic secret", "Bearer secre", "Bearer sécret"):
        assert await status("secret", {"host": host, "authorization": given}) == 401


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_socket_has_an_owner_only_while_a_process_holds_it(host):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        server = socket.create_server((host, 0), family=family)
    except OSError:
        pytest.skip(f"this machine has no {host}")
    with server:
        with socket.create_connection(place := server.getsockname()[:2]) as client:
            ends = client.getsockname()[:2], place
            assert owner_of(*ends) == os.geteuid()
        assert owner_of(*ends) is None
        assert owner_of(place, (host, 9)) is None  # which would match the listener


@pytest.mark.parametrize("token", [None, "secret"])
async def test_a_refusal_has_the_challenge_by_which_a_peer_knows_the_guard(token):
    scope = {"type": "http", "method": "GET", "path": "/", "query_string": b""}
    with pytest.raises(HTTPException) as refused:
        await Access(token)(Request(scope | {"headers": [(b"host", b"gateway.example")]}))
    assert refused.value.headers == {"WWW-Authenticate": "Bearer"}
