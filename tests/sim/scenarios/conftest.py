import pytest

from tests.support import shop_desk
from tests.support.chat import chat_server
from trunkline.sim.scenarios.files.scenario_files import load
from trunkline.sim.scenarios.runner import run_all
from trunkline.sim.scenarios.targets import CallTarget


@pytest.fixture
def in_text(tmp_path):
    """Runs steps against the desk. The LLM's requests are kept in `in_text.requests`."""

    async def in_text(steps, fault="", top="", more="", llm=shop_desk.llm, agent=None, **keys):
        top += f"headers: {{X-Fault: {fault}}}\n" * bool(fault)
        (path := tmp_path / "s.yaml").write_text(f"{top}steps:\n{steps}")
        async with chat_server(llm) as (url, in_text.requests):
            config = shop_desk.write_config(tmp_path, url, more, **keys)
            target = CallTarget.in_text(agent, config)
            return (await run_all([load(path)], target, llm_config=config))[0].result

    return in_text
