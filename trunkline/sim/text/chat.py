"""`trunkline chat`: a call in text, with a person or a pipe as its caller."""

import asyncio
import json
import re
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future

from trunkline.common.text import printable
from trunkline.media.events import DTMF_DIGITS
from trunkline.settings.value_types import seconds
from trunkline.sim.records import has_result
from trunkline.sim.text.call import TextCall

HELP = "Type what you would say. /press 1234# sends keys, /wait 10s stays silent, /quit hangs up."


class ChatLog:
    """Prints what is new on a call, a line for each thing."""

    def __init__(self, call: TextCall, echo: Callable[[str], None]) -> None:
        self._call, self._echo = call, echo
        self._sentences = self._uses = 0
        self._answered: set[int] = set()

    def show(self, who: str, text: str) -> None:
        self._echo(f"{who + ':':<10}{' '.join(printable(text).split())}")

    def catch_up(self) -> None:
        uses = [use for turn in self._call.record().turns for use in turn.tools]
        for number, use in enumerate(uses):
            if number >= self._uses:
                self.show("tool", f"{use.name} {use.arguments}")
            if has_result(use) and number not in self._answered:
                self._answered.add(number)
                self.show("result" if use.ok else "failed", f"{use.name}: {use.result}")
        for sentence in self._call.sentences[self._sentences :]:
            self.show("agent", sentence.text)
        self._sentences, self._uses = len(self._call.sentences), len(uses)

    async def show_end(self) -> None:
        record = await self._call.analysed()
        place = f" to {record.transfers[-1].to}" if record.end_reason == "transferred" else ""
        self.show("ended", f"{record.end_reason}{place}")
        if record.analysis:
            self.show("analysis", json.dumps(record.analysis, ensure_ascii=False))
        if record.analysis_error:
            self.show("analysis", f"It is not whole: {record.analysis_error}.")


async def chat(call: TextCall, echo: Callable[[str], None]) -> bool:
    """Takes lines from standard input until either side hangs up. False if a pipe had a bad one."""
    log, typed = ChatLog(call, echo), sys.stdin.isatty()
    call.changed = log.catch_up
    if typed:
        echo(HELP)
    log.catch_up()
    while not call.end_reason:
        line = await _next_line("you:      " if typed else None)
        if line is None or (line := line.strip()) == "/quit":
            await call.hang_up()
        elif line:
            if not typed:
                log.show("you", line)
            try:
                await _take(call, line)
            except ValueError as error:
                print(f"{error}. {HELP}", file=sys.stderr)
                if not typed:
                    return False
    await log.show_end()
    return True


async def _take(call: TextCall, line: str) -> None:
    command, _, rest = line.partition(" ")
    if command == "/press":
        if not (keys := re.sub(r"[ -]", "", rest.upper())) or set(keys) - set(DTMF_DIGITS):
            raise ValueError("The keys are 0 to 9, *, # and A to D")
        await call.press(keys)
    elif command == "/wait":
        await call.wait(seconds(rest.strip()))
    elif line.startswith("/"):
        raise ValueError(f"There is no command {printable(command)}")
    else:
        await call.say(line)
    await call.let_finish()


async def _next_line(prompt: str | None) -> str | None:
    """Reads in a thread that the exit does not wait for, so that Ctrl-C works."""
    line: Future[str | None] = Future()
    line.set_running_or_notify_cancel()

    def read() -> None:
        data = b""
        try:
            with open(0, "rb", buffering=0, closefd=False) as keys:  # sys.stdin would hold a lock
                data = keys.readline()
        finally:
            line.set_result(data.decode("utf-8-sig", "replace") if data else None)

    print(prompt or "", end="", flush=True)
    threading.Thread(target=read, name="input", daemon=True).start()
    return await asyncio.wrap_future(line)
