"""Asks a team's own server for a call's variables, before the greeting."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Collection
from typing import Any

import httpx2

from trunkline.agent.api import CallDetails
from trunkline.agent.tools.functions import call_facts
from trunkline.agent.tools.http_endpoints import secret_headers
from trunkline.common.call_variables import as_text
from trunkline.settings.services import LookupSettings

log = logging.getLogger(__name__)

_MOST_BYTES = 100_000


class _BadAnswerError(Exception):
    """Says what the server did, in words that quote nothing of its answer."""


class Lookup:
    """One agent's `lookup`. Only `declared` names are taken, so a CRM's other data is not kept."""

    def __init__(
        self,
        agent: str,
        settings: LookupSettings,
        declared: Collection[str],
        client: httpx2.AsyncClient,
    ) -> None:
        self._agent, self._key = agent, f"agents.{agent}.lookup"
        self._settings, self._declared, self._client = settings, declared, client
        self._headers = httpx2.Headers({"Content-Type": "application/json"})
        self._headers.update(settings.headers)
        self._headers.update(secret_headers(self._key, settings))

    async def find(self, call: CallDetails, direction: str) -> dict[str, str]:
        """Returns within the time limit, with nothing if the server fails in any way."""
        question = call_facts(call) | {
            "agent": self._agent,
            "direction": direction,
            "headers": dict(call.headers),
            "variables": dict(call.variables),
        }
        try:
            async with asyncio.timeout(self._settings.timeout_s):
                return self._usable(call.id, await self._ask(call.id, json.dumps(question)))
        except TimeoutError:
            fault = f"did not answer in {self._settings.timeout_s:g} s"
        except _BadAnswerError as error:
            fault = str(error)
        except Exception as error:  # its text may quote the request
            fault = f"could not be reached or read ({type(error).__name__})"
        log.warning("Call %s goes on without %s: the server %s.", call.id, self._key, fault)
        return {}

    async def _ask(self, call_id: str, question: str) -> dict[str, Any]:
        url, body = self._settings.url, b""
        async with self._client.stream("POST", url, headers=self._headers, content=question) as got:
            if (status := got.status_code) in (204, 404):
                log.info("Call %s is unknown to %s (%d).", call_id, self._key, status)
                return {}
            if not got.is_success:
                raise _BadAnswerError(f"answered {status}" + ", a redirect" * got.is_redirect)
            async for piece in got.aiter_raw():
                if len(body := body + piece) > _MOST_BYTES:
                    raise _BadAnswerError(f"sent more than {_MOST_BYTES} bytes")
        with contextlib.suppress(ValueError, RecursionError):
            # Numbers stay as they were written: 12.50 is a price.
            found = json.loads(body, parse_int=str, parse_float=str, parse_constant=lambda _: None)
            if isinstance(found, dict):
                return found
        raise _BadAnswerError("did not answer with a JSON object")

    def _usable(self, call_id: str, found: dict[str, Any]) -> dict[str, str]:
        """A field that is null or blank is one that the server does not know."""
        values = {}
        for name in self._declared:
            try:
                if found.get(name) is not None and (text := as_text(name, found[name]).strip()):
                    values[name] = text
            except ValueError as error:
                log.warning("Call %s: a field of %s is left out: %s.", call_id, self._key, error)
        if found and found.keys().isdisjoint(self._declared):
            log.warning("Call %s: no field of %s is a declared variable.", call_id, self._key)
        return values
