"""The commands for simulated callers: `call`, `simulate` and `scenario`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from trunkline.cli.options import JsonFile, LocalConfig, Target
from trunkline.cli.output import require_folder, save
from trunkline.common import event_loop


def call(
    uri: Annotated[str, typer.Argument(help="Whom to call, such as sip:demo@127.0.0.1:5060.")],
    say: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="What to say. Repeat it for more turns."),
    ] = None,
    play: Annotated[
        list[Path] | None,
        typer.Option(metavar="WAV", help="What to play. Repeat it for more turns."),
    ] = None,
    record: Annotated[
        Path | None, typer.Option(metavar="WAV", help="Where to save what was heard.")
    ] = None,
) -> None:
    """Place one call, speak after the greeting, and report each answer."""
    if say and play:
        raise typer.BadParameter("Give either --say or --play.")
    from trunkline.sim import one_call

    event_loop.run(one_call.call(uri, say or [], play or [], record, typer.echo))


def simulate(
    paths: Annotated[list[Path], typer.Argument(help="Scenario files, or folders of them.")],
    target: Target = None,
    phone: Annotated[
        str | None, typer.Option(metavar="NAME", help="sip (our own), pjsua2 or webrtc.")
    ] = None,
    api: Annotated[
        str | None, typer.Option(metavar="URL", help="The gateway's HTTP address, for records.")
    ] = None,
    text: Annotated[
        bool, typer.Option("--text", help="Call the config's agent in text, with no gateway.")
    ] = False,
    config: LocalConfig = None,
    llm_config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A config whose LLM judges instead.")
    ] = None,
    line: Annotated[
        str | None, typer.Option(metavar="PRESET", help="A line in place of each scenario's own.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="For the line's faults.")] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Calls at once.")] = 1,
    repeat: Annotated[
        int, typer.Option(min=1, max=1000, help="Runs of each scenario, for a pass rate.")
    ] = 1,
    compare: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Show what is worse than in this --json.")
    ] = None,
    save_in: Annotated[
        Path | None,
        typer.Option("--save", metavar="FOLDER", help="Save each run as a fixed scenario."),
    ] = None,
    json_file: JsonFile = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Save JUnit XML.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Save a report.")] = None,
) -> None:
    """Call an agent as each scenario says, and fail if it does not answer as expected.

    It exits with 1 if a run fails, if --compare finds something worse, or if nothing could be
    checked. In text, what needs audio is reported as skipped, and that alone is no failure.
    """
    from rich.console import Console

    from trunkline.sim.phones.impairments import PRESETS
    from trunkline.sim.scenarios import runner, steps
    from trunkline.sim.scenarios.files import scenario_files
    from trunkline.sim.scenarios.improvising.saving import save_run
    from trunkline.sim.scenarios.reporting import comparison, reports, terminal
    from trunkline.sim.scenarios.targets import CallTarget

    if text and (phone or api or line not in (None, "clean")):
        raise typer.BadParameter("--text goes with no --phone or --api, and no --line but clean.")
    if line is not None and line not in PRESETS:
        raise typer.BadParameter(f"--line must be one of {', '.join(PRESETS)}.")
    scenarios = scenario_files.load_all(paths)
    if line is not None:
        scenarios = [dataclasses.replace(each, line=PRESETS[line]) for each in scenarios]
    if seed is not None:
        scenarios = [dataclasses.replace(each, seed=seed) for each in scenarios]
    scenarios = [one for each in scenarios for one in steps.repeated(each, repeat)]
    earlier = comparison.read_earlier(compare, scenarios) if compare else None
    called = CallTarget.in_text(target, config) if text else CallTarget.of(target, phone, api)
    console = Console()
    files = [(json_file, reports.as_json), (junit, reports.as_junit), (html, reports.as_html)]
    require_folder(json_file, junit, html, save_in and save_in / "scenario.yaml")
    with terminal.live(console, len(scenarios)) as progress:
        run = event_loop.run(
            runner.run_all(scenarios, called, jobs, progress, llm_config or config)
        )
    results = [played.result for played in run]
    changes = comparison.compare(earlier, results, called.phone) if earlier else None
    terminal.summarise(console, results, changes)
    for path, write in files:
        if path:
            save(path, write(run, called, changes))
    for each, result in zip(scenarios, results, strict=True):
        if save_in and result.turns:
            typer.echo(f"Saved {save_run(each, result, save_in)}")
    if any(change.verdict == "worse" for change in changes or ()):
        raise typer.Exit(1)
    outcomes = {played.result.outcome for played in run}
    checked = "passed" in outcomes or any(played.result.checked for played in run)
    if not checked and outcomes == {"skipped"}:
        typer.echo("Nothing could be checked.")
    raise typer.Exit(0 if checked and outcomes <= {"passed", "skipped"} else 1)


def scenario(
    call: Annotated[str, typer.Argument(help="A call's record: its JSON file, or its URL.")],
    file: Annotated[Path, typer.Argument(help="The scenario to write.")],
) -> None:
    """Turn a finished call into a scenario."""
    from trunkline.sim.scenarios.files.from_call import write_scenario

    event_loop.run(write_scenario(call, file))
    typer.echo(f"Wrote {file}. Check that it expects what matters to you.")
