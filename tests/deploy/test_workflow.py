import yaml

from tests.deploy.containers import output, tool
from tests.support.servers import ROOT


def test_the_workflow_passes_actionlint_and_calls_the_ci_script():
    workflow = ROOT / ".github" / "workflows" / "ci.yml"
    assert output([tool("actionlint"), workflow]) == ""
    steps = yaml.safe_load(workflow.read_text())["jobs"]["ci"]["steps"]
    assert steps[-1] == {"run": ".ci/run"}
