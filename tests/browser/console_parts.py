"""What the console's tests share: past calls in a real gateway's data folder, and page checks."""

import functools
import os
import struct
from datetime import UTC, datetime, timedelta

import msgspec

from trunkline.gateway.records import call_record
from trunkline.gateway.records.archive import Archive

_archive = functools.cache(Archive)


def store(gateway, at=None, length_s=60, recording_s=0, **fields):
    """Saves an answered call that has ended. `fields` are as in a record's JSON."""
    at = at or datetime.now(UTC) - timedelta(days=400)
    usual = {"id": call_record.new_id(at), "from": "Ann", "to": "shop", "agent": "desk"}
    usual |= {"started_at": at, "answered_at": at, "ended_at": at + timedelta(seconds=length_s)}
    usual |= {"state": "ended", "end_reason": "caller_hangup", "recorded": bool(recording_s)}
    record, archive = msgspec.convert(usual | fields, call_record.Record), _archive(gateway.data)
    archive.save(record.id, call_record.encode(record))
    while archive.catch_up():  # the gateway may have held the index
        pass
    if recording_s:
        _write_silence(archive.recording(record.id), recording_s)
    return record.id


def _write_silence(path, length_s):
    """A stereo WAV at 8 kHz. It is a sparse file, so an hour costs nothing."""
    size, form = 32000 * length_s, (b"fmt ", 16, 1, 2, 8000, 32000, 4, 16)
    header = struct.pack("<4sI4s4sIHHIIHH4sI", b"RIFF", 36 + size, b"WAVE", *form, b"data", size)
    path.write_bytes(header)
    os.truncate(path, len(header) + size)


def show(page, gateway, **fields):
    """Opens the page of a stored call."""
    page.goto(f"{gateway.http}/#/calls/{(call_id := store(gateway, **fields))}")
    return call_id


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def sticking_out(page):
    """The elements that reach past the window's edge, or whose content is cut off in the header."""
    return page.evaluate(
        """() => [...document.querySelectorAll("body *")].filter((node) => {
          const { left, right, width } = node.getBoundingClientRect();
          const cramped = node.closest("header") && node.scrollWidth > node.clientWidth + 1;
          return width && (left < 0 || right > innerWidth || cramped);
        }).map((node) => node.outerHTML.slice(0, 80))"""
    )
