"""Starts and stops one call's recording, so that nobody is recorded without its notice."""

import logging

from trunkline.agent.interfaces import Speech
from trunkline.agent.persona import Persona
from trunkline.gateway.calls.record_writer import RecordWriter
from trunkline.gateway.calls.stored_speech import StoredSpeech
from trunkline.gateway.media_pool.media_line import MediaLine
from trunkline.media import control

log = logging.getLogger(__name__)


class CallRecording:
    """One call's recording. `notice` is the audio that tells of it."""

    def __init__(
        self, persona: Persona, speech: Speech, stored: StoredSpeech, writer: RecordWriter
    ) -> None:
        self.running, self.notice = False, b""
        self._persona, self._speech, self._stored, self._writer = persona, speech, stored, writer
        self._needs_notice = bool(persona.settings.phrases.recording_notice.strip())

    async def start(self, line: MediaLine, announce: bool) -> None:
        """A caller who cannot be told of it is not recorded."""
        record = self._writer.record
        if self._needs_notice and not record.recording_notice_heard:
            notice = await self._stored.recording_notice(self._persona, self._speech, line.rate_hz)
            if not notice:
                log.warning("Call %s is not recorded: its notice cannot be spoken.", record.id)
                return
            self.notice = notice
            if announce:
                line.announce(notice)
        line.send(self._writer.start_recording())
        self.running = True

    def meet_new_party(self, line: MediaLine) -> None:
        """The far end has put someone in its place, who has heard no notice."""
        if self.running and self._needs_notice:
            line.send(control.StopRecording())
            self.running = False
