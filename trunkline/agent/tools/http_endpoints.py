"""HTTP endpoints as tools. Their arguments are checked, and are only ever sent as data."""

import asyncio
import contextlib
import json
import logging
import re
from collections.abc import Iterator
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.parse import parse_qs, quote, urlencode, urlsplit

import httpx2
import jsonschema
import referencing
import regex
from jsonschema.validators import extend, validator_for

from trunkline.agent.tools.functions import Tool, ToolError, call_facts, json_arguments
from trunkline.common.errors import TrunklineError
from trunkline.common.logs import without_secrets
from trunkline.settings.loading import token
from trunkline.settings.services import PLACEHOLDER, HttpToolSettings, ServiceSettings

log = logging.getLogger(__name__)

_MOST_BYTES, _MOST_ERROR_CHARS = 100_000, 1000
_MATCH_S = 0.05
_WITH_BODY = ("POST", "PUT", "PATCH")
_TEXT_TYPE = re.compile(r"$|text/|application/.*(json|xml|yaml|urlencoded)", re.I)
# Many servers decode %2F before they route, so encoding a slash does not keep it in its segment.
_LEAVES_SEGMENT = re.compile(r"[/\\\x00-\x1f]|%(2f|5c|2e)|^[.\s]*$", re.I)


def new_client() -> httpx2.AsyncClient:
    """A client for all calls. It keeps no cookies, which would pass from one caller to the next."""
    return httpx2.AsyncClient(
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        headers={"Accept-Encoding": "identity"},
        limits=httpx2.Limits(max_keepalive_connections=100),
        timeout=None,
    )


def secret_headers(key: str, settings: ServiceSettings) -> dict[str, str]:
    """Reads `headers_env` and `token_env` of the table `key` from the environment."""
    headers = {
        header: token(f"{key}.headers_env.{header}", variable) or ""
        for header, variable in settings.headers_env.items()
    }
    if secret := token(f"{key}.token_env", settings.token_env):
        headers["Authorization"] = f"Bearer {secret}"
    return headers


class HttpTool(Tool):
    """One endpoint. A request is never sent twice, and no redirect is followed."""

    def __init__(
        self, key: str, name: str, settings: HttpToolSettings, client: httpx2.AsyncClient
    ) -> None:
        super().__init__(name, settings.description, settings.parameters, settings.filler)
        self._key, self._settings, self._client = key, settings, client
        kind = validator_for(self.schema, jsonschema.Draft202012Validator)
        try:
            kind.check_schema(self.schema)
        except jsonschema.SchemaError as error:
            where = ".".join(map(str, [f"{key}.parameters", *error.path]))
            raise TrunklineError(f"{where}: not valid JSON Schema: {error.message}.") from None
        if re.search(r'"\$ref": "[^#]', json.dumps(self.schema)):
            raise TrunklineError(f"{key}.parameters: a $ref must start with #. None is downloaded.")
        kind = extend(kind, {"pattern": _pattern})  # type: ignore[no-untyped-call]
        self._validator = kind(
            {"additionalProperties": False} | self.schema,
            registry=referencing.Registry(),  # without which a $ref would be downloaded
            format_checker=kind.FORMAT_CHECKER,
        )
        self._secret_headers = secret_headers(key, settings)

    async def _result(self, arguments: str, call: object) -> object:
        request = self._request(self._checked(json_arguments(arguments)), call)
        try:
            async with asyncio.timeout(self._settings.timeout_s):
                response = await self._client.send(request, stream=True)
                async with contextlib.aclosing(response):
                    text = without_secrets(await _text_of(response))
        except TimeoutError:
            raise self._failure(f"did not answer in {self._settings.timeout_s:g} s") from None
        except httpx2.HTTPError as error:  # its text may quote the request
            raise self._failure(f"could not be reached or read ({type(error).__name__})") from None
        status = response.status_code
        if response.is_success:
            return text
        if response.is_client_error and status not in (401, 403):  # such as "no such order"
            raise ToolError(f"The server answered {status}. {text[:_MOST_ERROR_CHARS]}".strip())
        raise self._failure(f"answered {status}" + ", a redirect" * response.is_redirect)

    def _failure(self, what: str) -> ToolError:
        log.warning("%s: the server %s.", self._key, what)
        return ToolError(f"The server {what}.")

    def _checked(self, given: dict[str, Any]) -> dict[str, Any]:
        fields = {k: v for k, v in self.schema["properties"].items() if isinstance(v, dict)}
        defaults = {name: field["default"] for name, field in fields.items() if "default" in field}
        values: dict[str, Any] = defaults | {
            name: _coerced(value, fields.get(name, {}).get("type"))
            for name, value in given.items()
            if value is not None or name in self.schema.get("required", ())
        }
        problems = [
            ": ".join([*map(str, error.path), error.message])
            for error in self._validator.iter_errors(values)
        ]
        if problems:
            raise ToolError(f"Wrong arguments. {'; '.join(problems)}")
        return values

    def _request(self, values: dict[str, Any], call: object) -> httpx2.Request:
        settings, url = self._settings, urlsplit(self._settings.url)
        path = PLACEHOLDER.sub(lambda at: _in_path(at[1], values[at[1]]), url.path)
        query = PLACEHOLDER.sub(lambda at: quote(_as_text(values[at[1]]), safe=""), url.query)
        rest = {name: value for name, value in values.items() if name not in settings.placeholders}
        if settings.method not in _WITH_BODY:
            if fixed := rest.keys() & parse_qs(url.query, keep_blank_values=True):
                raise ToolError(f"Wrong arguments. {min(fixed)} cannot be set.")
            query = "&".join(filter(None, (query, _as_query(rest))))
        headers = httpx2.Headers()
        for name, template in settings.headers.items():
            headers[name] = PLACEHOLDER.sub(lambda at: _in_header(values[at[1]]), template)
        headers.update(self._secret_headers)
        for name, value in call_facts(call).items():
            headers[f"X-Trunkline-{name.replace('_', '-').title()}"] = _in_header(value)
        return self._client.build_request(
            settings.method,
            url._replace(path=path, query=query, fragment="").geturl(),
            headers=headers,
            json=rest if settings.method in _WITH_BODY else None,
        )


def _pattern(
    validator: object, pattern: str, value: object, schema: object
) -> Iterator[jsonschema.ValidationError]:
    """JSON Schema's `pattern`, with a time limit: backtracking would hold up every call."""
    with contextlib.suppress(TimeoutError):
        if not isinstance(value, str) or regex.search(pattern, value, timeout=_MATCH_S):
            return
    yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


def _coerced(value: object, wanted: object) -> object:
    """An LLM writes an id as a number, and an intent gives any number as text."""
    if wanted == "string" and type(value) in (int, float):
        return str(value)
    digits = isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,64}", value)
    return int(digits[0]) if digits and wanted in ("integer", "number") else value


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _in_path(name: str, value: object) -> str:
    if _LEAVES_SEGMENT.search(text := _as_text(value)):
        raise ToolError(f"Wrong arguments. {name} cannot be empty or only dots, or have a slash.")
    return quote(text, safe="")


def _in_header(value: object) -> str:
    return quote(_as_text(value), safe="+@")


def _as_query(values: dict[str, Any]) -> str:
    lists = {name: value if isinstance(value, list) else [value] for name, value in values.items()}
    pairs = [(name, _as_text(item)) for name, items in lists.items() for item in items]
    return urlencode(pairs, quote_via=quote)


async def _text_of(response: httpx2.Response) -> str:
    """The start of the body. A JSON string loses its quotes, since an intent would say them."""
    kind, body = response.headers.get("content-type", ""), b""
    if not _TEXT_TYPE.match(kind):
        return f"[{kind[:100]}, which cannot be shown]"
    async for piece in response.aiter_bytes():
        if len(body := body + piece) >= _MOST_BYTES:
            break
    text = body[:_MOST_BYTES].decode(response.encoding or "utf-8", "replace").strip("\ufeff \r\n")
    if "json" in kind:  # some servers escape each slash, which would disguise an echoed token
        text = re.sub(r"\\.", lambda escape: escape[0].replace("\\/", "/"), text)
    if "json" in kind and text.startswith('"'):
        with contextlib.suppress(ValueError):
            return str(json.loads(text))
    return text
