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

from trunkline.common.text import in_ms, printable
from trunkline.sim.scenarios import runner, steps
from trunkline.sim.scenarios.reporting.comparison import ScenarioChange
from trunkline.sim.scenarios.reporting.details import details, remarks
from trunkline.sim.scenarios.reporting.pass_rates import pass_rates
from trunkline.sim.scenarios.results import Result

_STYLES = {"passed": "green", "failed": "bold red", "error": "bold red", "skipped": "yellow"}
_VERDICTS = {"worse": "bold red", "unsure": "yellow", "better": "green", "note": ""}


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
            outcome = f"{news.outcome:<8}", _STYLES[news.outcome]
            note = f" ({_skips(left)})" if (left := _left_out([news])) else ""
            console.print(Text.assemble(outcome, news.title, (note, _STYLES["skipped"])))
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
    return "improvising" if isinstance(step, steps.ImproviseStep) else "waiting"


def summarise(
    console: Console, results: Sequence[Result], changes: Sequence[ScenarioChange] | None = None
) -> None:
    table = Table("Scenario", "Result", box=box.SIMPLE_HEAD)
    timed = any(result.delays_s for result in results)  # which no run in text is
    for name in ("Length", "Replies", "Median", "Slowest") if timed else ("Length", "Checked"):
        table.add_column(name, justify="right")
    for result in results:
        delays_s = result.delays_s
        figures = (statistics.median(delays_s), max(delays_s)) if delays_s else ()
        table.add_row(
            Text(result.title),
            Text(result.outcome, _STYLES[result.outcome]),
            f"{result.length_s:.0f} s",
            str(len(delays_s) if timed else result.checked),
            *map(in_ms, figures),
        )
    console.print(table)
    for result in results:
        lines = remarks(result) if result.outcome == "passed" else [printable(result.message)]
        if result.outcome in ("failed", "error"):
            lines.append(details(result))
        if lines:
            console.print(Text(result.title, _STYLES[result.outcome]))
            console.print(Text("\n".join(lines).rstrip() + "\n"), soft_wrap=True)
    for rate in pass_rates(results):
        console.print(Text(f"{rate.name}: {rate}"), soft_wrap=True)
    if changes is not None:
        _show_changes(console, changes)
    console.print(Text(tally(results)))


def _show_changes(console: Console, changes: Sequence[ScenarioChange]) -> None:
    console.print(Text(f"\n{headline(changes)}", "bold"))
    for change in changes:
        verdict = f"{change.verdict:<8}", _VERDICTS[change.verdict]
        text = printable(f"{change.name}: {change.detail}")
        console.print(Text.assemble(verdict, text), soft_wrap=True)
    if any(change.verdict == "unsure" for change in changes):
        console.print(Text("Chance could explain what is unsure. More runs would tell: --repeat."))
    console.print()


def headline(changes: Sequence[ScenarioChange]) -> str:
    counts = Counter(change.verdict for change in changes)
    worse = counts["worse"] or ("nothing surely" if counts["unsure"] else "nothing")
    return f"Since the earlier run: {worse} worse"


def tally(results: Sequence[Result]) -> str:
    counts = Counter(result.outcome for result in results)
    notes = {"passed": f" ({_skips(left)})" if (left := _left_out(results)) else ""}
    return ", ".join(
        f"{n} {outcome}{notes.get(outcome, '')}" for outcome, n in counts.most_common()
    )


def _left_out(results: Sequence[Result]) -> int:
    return sum(len(each.skipped_steps) for each in results if each.outcome == "passed")


def _skips(count: int) -> str:
    return f"without {count} {'check that needs' if count == 1 else 'checks that need'} audio"
