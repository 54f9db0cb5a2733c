"""Asks a gateway's HTTP API, with the token in TRUNKLINE_API_TOKEN if there is one."""

import contextlib
import os
from pathlib import Path

import httpx

from trunkline.common.tls import client_context, refusal
from trunkline.sim.phones.dialler import CallFailedError

_TOKEN, _CA = "TRUNKLINE_API_TOKEN", "TRUNKLINE_HTTP_TLS_CA"
_LIMIT_S = 60


async def ask(url: str, body: object = None, token: str | None = None) -> httpx.Response:
    token = token or os.environ.get(_TOKEN)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    method = "POST" if body else "GET"
    tls = client_context(_CA, Path(os.environ[_CA])) if os.environ.get(_CA) else True
    try:
        async with httpx.AsyncClient(timeout=_LIMIT_S, trust_env=False, verify=tls) as client:
            response = await client.request(method, url, json=body, headers=headers)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        if cause := refusal(error):
            raise CallFailedError(
                f"The certificate of {url} is refused: {cause}. Name a private authority in {_CA}."
            ) from None
        raise CallFailedError(f"No gateway answers at {url}: {str(error) or 'timed out'}") from None
    if response.is_success and "text/" not in response.headers.get("content-type", "text/"):
        return response
    detail = "Is that a Trunkline gateway's HTTP address?"
    with contextlib.suppress(ValueError, LookupError, TypeError):
        detail = response.json()["detail"]
    if response.status_code == 401:
        detail = f"Put the API's token in {_TOKEN}."
    raise CallFailedError(f"{url} answered {response.status_code}. {detail}")
