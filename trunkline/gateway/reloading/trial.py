"""A process that imports the agents' Python, so that a crash or an endless loop harms no call.

Its argument is JSON. It leaves its complaint in an inherited file, which is empty if all is well.
"""

import json
import os
import sys
import threading
import traceback
from collections.abc import Mapping
from pathlib import Path

from trunkline.agent.directory import import_agent, place_in
from trunkline.common.errors import TrunklineError


def main(verdict_fd: int, targets: Mapping[str, str], limit_s: float, path: list[str]) -> None:
    current = "agents", Path()  # the key and the file that is being imported

    def conclude(text: str) -> None:
        os.ftruncate(verdict_fd, 0)
        os.pwrite(verdict_fd, text.encode(errors="replace"), 0)

    def import_all() -> None:
        nonlocal current
        try:
            for name, target in targets.items():
                current = f"agents.{name}.python", Path(target.rpartition(":")[0])
                conclude(f"{current[0]}: importing {current[1]} ends or freezes its process.")
                import_agent(name, target)
        except TrunklineError as error:
            return conclude(str(error))
        return conclude("")

    sys.path[:] = path
    (thread := threading.Thread(target=import_all)).start()  # as the gateway will
    thread.join(limit_s)
    if frame := sys._current_frames().get(thread.ident or 0):
        place = place_in(current[1], traceback.extract_stack(frame))
        conclude(
            f"{current[0]}: {place}: the import has not finished in {limit_s:g} s. Move slow work "
            "into a function, or raise reload.import_s."
        )
    os._exit(0)  # whatever threads the user's code has started


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
