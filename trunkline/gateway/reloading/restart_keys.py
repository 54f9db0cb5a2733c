"""Sorts a changed config's keys into those that a reload applies and those that need a restart."""

from trunkline.settings.sections import Settings
from trunkline.settings.value_types import Section

_TABLES = ("agents", "trunks", "webhooks", "llm", "reload")
_ANALYSIS_KEYS = ("llm", "give_way", "timeout_s")
_CERTIFICATE_KEYS = ("tls_certificate", "tls_key")


def reloadable(running: Settings, wanted: Settings) -> Settings:
    """`running`, with all that a reload can take from `wanted`."""
    update = {table: getattr(wanted, table) for table in _TABLES}
    update["analysis"] = _with(running.analysis, wanted.analysis, _ANALYSIS_KEYS)
    if running.http.tls_certificate and wanted.http.tls_certificate:
        update["http"] = _with(running.http, wanted.http, _CERTIFICATE_KEYS)
    return running.model_copy(update=update)


def differences(old: object, new: object, key: str = "") -> list[str]:
    """The keys whose values differ, such as "sip.listen". A table that comes or goes is one."""
    if not (isinstance(old, Section) and isinstance(new, Section)):
        return [key] if old != new else []
    return [
        found
        for name, field in type(old).model_fields.items()
        for found in differences(
            getattr(old, name), getattr(new, name), f"{key}.{field.alias or name}".lstrip(".")
        )
    ]


def _with(running: Section, wanted: Section, keys: tuple[str, ...]) -> Section:
    return running.model_copy(update={key: getattr(wanted, key) for key in keys})
