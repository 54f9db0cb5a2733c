"""The config file's keys for where calls' records and recordings are kept."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from trunkline.settings.value_types import FilePath, Positive, Section

BAD_DATABASE_URL = (
    "this must be a URL such as postgresql://USER:PASSWORD@HOST:5432/DATABASE, with the password "
    "percent-encoded, and no parameters but libpq's"
)
# A stray @, / or : would put some of the password in the host or the path, which errors quote.
_HOSTS = r"(?:(?:\[[\w:.%]+\]|[\w.%-]*+)(?::[0-9]+)?,?){0,20}+"
_DATABASE_URL = re.compile(
    rf"(?i:postgres(?:ql)?(?:\+\w+)?)://((?:[^@/\s]*@)?{_HOSTS}(?:[/?][^@\s]*)?)"
)
_BUCKET_URL = re.compile(r"(?i:s3)://([\w.-]+(?:/[^?#]*)?)")


def _database_url(value: object) -> str | None:
    """Its error does not repeat the value, of which any part could be the password."""
    if not (text := "" if value is None else str(value).strip()):
        return None
    if not (found := _DATABASE_URL.fullmatch(text)):
        raise ValueError(BAD_DATABASE_URL)
    return f"postgresql://{found[1]}"


def _bucket_url(value: object) -> str | None:
    if not (text := "" if value is None else str(value).strip()):
        return None
    if not (found := _BUCKET_URL.fullmatch(text)):
        raise ValueError(
            "this must be s3://BUCKET or s3://BUCKET/PREFIX. Give the server in AWS_ENDPOINT_URL, "
            "and credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    return f"s3://{re.sub('/+', '/', found[1]).removesuffix('/')}"


class DataSettings(Section):
    """`[data]`: where call records are kept, and for how long."""

    dir: FilePath = Path("trunkline-data")
    url: Annotated[str | None, BeforeValidator(_database_url)] = Field(None, repr=False)
    recordings: Annotated[str | None, BeforeValidator(_bucket_url)] = None
    keep_days: Positive | None = Field(None, le=36_500)
