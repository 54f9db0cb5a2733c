"""The Redis keys, and the advert through which gateways find a worker."""

import logging
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, RedisError

from trunkline.common import logs
from trunkline.common.errors import TrunklineError

log = logging.getLogger(__name__)

WORKERS = "trunkline:v1:workers"
"""A set of worker ids. Each has an expiring key with its advert."""
CALLS = "trunkline:v1:calls"
"""A sorted set of live call ids, in lexical order. Each has a key with its record."""
GATEWAYS = "trunkline:v1:gateways"
"""A set of gateway ids. Each has an expiring key with its address, and a set of its calls."""
REFRESH_S, ADVERT_TTL_S = 0.5, 5


def worker_key(worker_id: str) -> str:
    return f"trunkline:v1:worker:{worker_id}"


def call_key(call_id: str) -> str:
    return f"trunkline:v1:call:{call_id}"


def owner_key(call_id: str) -> str:
    return f"trunkline:v1:owner:{call_id}"


def gateway_key(gateway_id: str, part: str = "address") -> str:
    return f"trunkline:v1:gateway:{gateway_id}:{part}"


def trunk_key(name: str) -> str:
    return f"trunkline:v1:trunk:{name}"


def pace_key(trunk: str) -> str:
    return f"trunkline:v1:pace:{trunk}"


def request_key(digest: str) -> str:
    return f"trunkline:v1:request:{digest}"


def token_key(token_id: str) -> str:
    return f"trunkline:v1:token:{token_id}"


def events_key(webhook: str) -> str:
    return f"trunkline:v1:events:{webhook}"


def events_channel(redis: Redis) -> str:
    """A channel, unlike a key, is shared by all of a server's databases."""
    return f"trunkline:v1:events@{redis.connection_pool.connection_kwargs.get('db') or 0}"


class Advert(msgspec.Struct, frozen=True):
    """A worker's entry in Redis. It is only a hint: the worker itself grants each lease."""

    id: str
    url: str
    load: int
    capacity: int
    capabilities: list[str]
    about: dict[str, str]


async def connect(url: str) -> Redis:
    invalid = TrunklineError(  # which does not repeat it, since any part could be the password
        "The Redis URL is not valid. It is redis://:PASSWORD@HOST:PORT, rediss:// or unix://, with "
        "the password percent-encoded."
    )
    try:
        parts = urlsplit(url)
        if parts.netloc and "@" in parts.path + parts.query + parts.fragment:
            raise invalid
        for password in (parts.password or "", *parse_qs(parts.query).get("password", [])):
            logs.redact(password)
            logs.redact(unquote(password))
        redis = Redis.from_url(
            url,
            socket_timeout=2,
            socket_connect_timeout=2,
            retry=Retry(NoBackoff(), 1),
            protocol=2,
        )
    except ValueError:
        raise invalid from None
    try:
        await redis.ping()
    except TypeError as error:  # an option that the client does not have
        raise TrunklineError(f"The Redis URL is not valid: {error}") from None
    except RedisError as error:
        await redis.aclose()
        place = parts.netloc.rpartition("@")[2] or parts.path
        fault = (
            "refuses the password. Give it as redis://:PASSWORD@HOST."
            if isinstance(error, AuthenticationError)
            else f"does not answer ({error}). Start it, or correct --redis."
        )
        raise TrunklineError(f"Redis at {place} {fault}") from None
    return redis


async def advertise(redis: Redis, advert: Advert) -> None:
    pipe = redis.pipeline()
    pipe.set(worker_key(advert.id), msgspec.json.encode(advert), ex=ADVERT_TTL_S)
    pipe.sadd(WORKERS, advert.id)
    await pipe.execute()


async def withdraw(redis: Redis, worker_id: str) -> None:
    await redis.delete(worker_key(worker_id))
    await redis.srem(WORKERS, worker_id)


async def adverts(redis: Redis) -> list[Advert]:
    ids = sorted(text(member) for member in await redis.smembers(WORKERS))
    values = await redis.mget([worker_key(id_) for id_ in ids]) if ids else []
    found = []
    for id_, value in zip(ids, values, strict=True):
        if value is None:
            await redis.srem(WORKERS, id_)
            continue
        try:
            found.append(msgspec.json.decode(value, type=Advert))
        except msgspec.DecodeError as error:
            log.debug("Ignoring the advert of worker %s: %s", id_, error)
    return found


def text(value: bytes | str) -> str:
    return value if isinstance(value, str) else value.decode(errors="replace")
