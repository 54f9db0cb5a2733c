"""Keeps texts' embeddings on disk, so that a restart embeds only what has changed."""

import contextlib
import hashlib
import logging
import sqlite3
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from trunkline.agent.brains.embedder import Embedder
from trunkline.common import downloads

log = logging.getLogger(__name__)

_BATCH = 500  # which is all that an interrupted start loses


def embedded(texts: Sequence[str], embed: Embedder) -> NDArray[np.float32]:
    """Returns a row for each text. A cache that cannot be used costs only time."""
    path = downloads.cache_dir() / "embeddings.sqlite"
    vectors: dict[str, bytes] = {}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(path, timeout=30)) as cache:
            _fill(vectors, texts, embed, cache)
    except (OSError, sqlite3.Error) as error:
        log.warning("Cannot use %s (%s), so the knowledge is embedded again.", path, error)
        if type(error) is sqlite3.DatabaseError:  # damaged, rather than locked or read-only
            with contextlib.suppress(OSError):
                path.unlink()
        with contextlib.closing(sqlite3.connect(":memory:")) as cache:
            _fill(vectors, texts, embed, cache)
    rows = b"".join(vectors[text] for text in texts)
    return np.frombuffer(rows, np.float32).reshape(len(texts), -1)


def _fill(
    vectors: dict[str, bytes], texts: Sequence[str], embed: Embedder, cache: sqlite3.Connection
) -> None:
    def key(text: str) -> bytes:
        return hashlib.sha256(f"{embed.model}\n{text}".encode()).digest()

    cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
    for text in texts:
        for (vector,) in cache.execute("SELECT vector FROM vectors WHERE key = ?", [key(text)]):
            vectors[text] = vector
    new = [text for text in dict.fromkeys(texts) if text not in vectors]
    for start in range(0, len(new), _BATCH):
        if len(new) > _BATCH:
            log.info("Embedding the knowledge: %d of %d texts are done", start, len(new))
        batch = new[start : start + _BATCH]
        vectors |= zip(batch, map(bytes, embed(batch)), strict=True)
        with cache:
            rows = [(key(text), vectors[text]) for text in batch]
            cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
