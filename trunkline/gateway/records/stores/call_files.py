"""Reads the finished calls of a data folder for a store, and changes nothing there. It blocks."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from trunkline.gateway.records import call_record
from trunkline.gateway.records.call_record import ID, Record
from trunkline.gateway.records.data_folder import DAY
from trunkline.gateway.records.recordings import find_recording
from trunkline.gateway.records.search.parts import names_in
from trunkline.gateway.records.stores.interfaces import StoreError
from trunkline.gateway.records.stores.recording_parts import RECORDING, PartName


class OpenRecording(NamedTuple):
    """A recording's file, and the name that it is stored under."""

    name: PartName
    file: BinaryIO
    stat: os.stat_result


def days_in(data: Path) -> list[str]:
    return sorted(filter(DAY.fullmatch, names_in(data / "calls")))


def files_of(data: Path, day: str, is_one: Callable[[str], bool]) -> list[str]:
    return [n for n in names_in(data / "calls" / day) if n.startswith(day) and is_one(n)]


def all_files(data: Path, is_one: Callable[[str], bool]) -> list[str]:
    """Their names, oldest first."""
    return sorted(name for day in days_in(data) for name in files_of(data, day, is_one))


def journalled_in(data: Path) -> set[str]:
    """The calls that are live, or were when their gateway was killed."""
    folders = (data / "live" / name for name in names_in(data / "live"))
    return {id_of(name) for folder in folders for name in filter(is_record, names_in(folder))}


def is_record(name: str) -> bool:
    return name.endswith(".json") and bool(ID.fullmatch(name.removesuffix(".json")))


def is_recording(name: str) -> bool:
    return name.endswith(".wav") and bool(RECORDING.fullmatch(name))


def id_of(name: str) -> str:
    return name.partition(".")[0]


def path_of(data: Path, name: str) -> Path:
    return data / "calls" / name[:8] / name


def read_record(path: Path) -> Record:
    if (record := call_record.decode(path.read_bytes())).id != path.stem:
        raise ValueError("it has the record of another call")
    return record


@contextlib.contextmanager
def opened(path: Path) -> Iterator[OpenRecording]:
    """A file with less audio than its header promises is named as cut short."""
    with path.open("rb") as file:
        name, found = PartName.of(path.name), find_recording(path)
        whole = name.whole and bool(found and found.whole)
        yield OpenRecording(name._replace(whole=whole), file, os.fstat(file.fileno()))


@contextlib.contextmanager
def passing_over(report: Callable[[Exception], None]) -> Iterator[None]:
    """So that one file which cannot be read holds up no other."""
    try:
        yield
    except StoreError:
        raise
    except FileNotFoundError:  # it has been erased, or a gateway on the folder has sent it
        pass
    except (OSError, ValueError, msgspec.DecodeError) as error:
        report(error)
