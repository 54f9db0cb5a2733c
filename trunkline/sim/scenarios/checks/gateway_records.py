"""Gets a simulated call's record from its gateway's API."""

import asyncio
import time

import msgspec

from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_record import Record
from trunkline.sim.phones.dialler import CallFailedError
from trunkline.sim.phones.gateway_api import ask

_NEWEST = 200
_POLL_S, _SAVED_S, _ANALYSED_S = 0.25, 15, 180


class _Listing(msgspec.Struct):
    calls: list[Record]


class GatewayRecords:
    """The `CallRecords` of one call. `call_id` is its SIP Call-ID, or its record's own id."""

    def __init__(self, api: str, call_id: str | None) -> None:
        self._calls, self._call_id = f"{api}/v1/calls", call_id or ""
        self._id = call_id if call_record.ID.fullmatch(self._call_id) else None

    async def so_far(self) -> Record:
        try:
            self._id = self._id or await self._find()
            return call_record.decode((await ask(f"{self._calls}/{self._id}")).content)
        except msgspec.DecodeError as error:
            raise CallFailedError(f"{self._calls} gave no call's record: {error}.") from None

    async def at_end(self, analysed: bool) -> Record:
        began_s = time.monotonic()
        while True:
            record, waited_s = await self.so_far(), time.monotonic() - began_s
            if record.state != "ended":
                if waited_s > _SAVED_S:
                    raise CallFailedError(f"The gateway has not ended call {record.id}.")
            elif not (analysed and record.analysis_state == "pending"):
                return record
            elif waited_s > _ANALYSED_S:
                raise CallFailedError(f"Call {record.id} was not analysed in {_ANALYSED_S} s.")
            await asyncio.sleep(_POLL_S)

    async def _find(self) -> str:
        response = await ask(f"{self._calls}?brief=true&limit={_NEWEST}")
        for record in msgspec.json.decode(response.content, type=_Listing).calls:
            if record.sip_call_id == self._call_id:
                return record.id
        raise CallFailedError(
            f"{self._calls} has no call with the Call-ID {self._call_id}. Is it the gateway that "
            "was called, with no PBX between that gives calls a new Call-ID?"
        )
