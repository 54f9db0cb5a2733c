"""Shows a run as it goes, and its table at the end."""

import contextlib
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from trunkline.common.text import in_ms
from trunkline.sim.scenarios import runner, steps
from trunkline.sim.scenarios.results import Result

_STYLES = {"passed": "green", "failed": "bold red", "error": "bold red", "skipped": "yellow"}


@contextlib.contextmanager
def live(console: Console, count: int) -> Iterator[runner.OnProgress]:
    """Shows each call's step. Without a terminal, it prints only a line for each that ends."""
    rest = Column(ratio=1, no_wrap=True)  # or a long text squeezes out the others
    doing = TextColumn("{task.description}", markup=False, table_column=rest)
    display = Progress(
        SpinnerColumn(),
        TimeElapsedColumn(),
        doing,
        console=console,
        transient=True,
        expand=True,
        disable=not console.is_terminal,
    )
    whole, calls, done = display.add_task("Preparing the callers"), dict[int, TaskID](), 0

    def progress(scenario: steps.Scenario, news: steps.Step | Result) -> None:
        nonlocal done
        if id(scenario) not in calls:
            calls[id(scenario)] = display.add_task("")
        if isinstance(news, Result):
            done += 1
            display.remove_task(calls.pop(id(scenario)))
            console.print(Text.assemble((f"{news.outcome:<8}", _STYLES[news.outcome]), news.name))
        else:
            place = f"step {scenario.steps.index(news) + 1} of {len(scenario.steps)}"
            description = f"{scenario.name}, {place}: {_doing(news)}"
            display.update(calls[id(scenario)], description=description)
        display.update(whole, description=f"{done} of {count} done")

    with display:
        yield progress


def _doing(step: steps.Step) -> str:
    if isinstance(step, steps.SpeakStep):
        return step.text
    if isinstance(step, steps.Expect):
        return f"listening for {', '.join(step.phrases) or 'a reply'}"
    return "waiting"


def summarise(console: Console, results: Sequence[Result]) -> None:
    table = Table("Scenario", "Result", box=box.SIMPLE_HEAD)
    for name in ("Length", "Replies", "Median", "Slowest"):
        table.add_column(name, justify="right")
    for result in results:
        delays_s = result.delays_s
        figures = (statistics.median(delays_s), max(delays_s)) if delays_s else ()
        table.add_row(
            Text(result.name),
            Text(result.outcome, _STYLES[result.outcome]),
            f"{result.length_s:.0f} s",
            str(len(delays_s)),
            *map(in_ms, figures),
        )
    console.print(table)
    for result in results:
        if result.outcome != "passed":
            console.print(Text(result.name, _STYLES[result.outcome]))
            text = f"{result.message}\n{result.transcript}".rstrip()
            console.print(Text(f"{text}\n"), soft_wrap=True)
    console.print(Text(tally(results)))


def tally(results: Sequence[Result]) -> str:
    counts = Counter(result.outcome for result in results)
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
