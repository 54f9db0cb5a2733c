"""Reads docker/ with the tools that know each format, and holds the files to one another."""

import itertools
import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.deploy.containers import DOCKER, SECRETS, Dockerfile, compose, output, tool
from tests.support import requirements, servers
from trunkline.settings.loading import load_settings, variable_for

IMAGES = ["gateway", "worker", "kamailio"]
ADDRESS = "127.0.0.2"


@pytest.fixture(scope="module")
def services():
    return compose(ADDRESS=ADDRESS, **SECRETS)


@pytest.fixture(scope="module")
def manifests():
    return output([tool("kustomize"), "build", DOCKER])


def of_kind(manifests, *kinds):
    found = (each for each in yaml.safe_load_all(manifests) if each["kind"] in kinds)
    return {each["metadata"]["name"]: each["spec"] for each in found}


def loaded(image, env):
    """The settings that an image starts with. Unknown variables, which it ignores, fail here."""
    dockerfile = Dockerfile(image)
    source = {to: source for source, to in dockerfile.copies()}[dockerfile.command[-1]]
    env = dockerfile.env | env
    result = load_settings(servers.ROOT / source, environ=env)
    known = {
        variable_for(f"{table}.{key}")
        for table, keys in result
        for key in getattr(type(keys), "model_fields", ())
    }
    assert {name for name in env if name.startswith("TRUNKLINE_")} <= known
    assert env[result.worker.token_env] == SECRETS["WORKER_TOKEN"]
    assert image == "worker" or env[result.http.token_env] == SECRETS["API_TOKEN"]
    assert image == "worker" or (result.data.url and result.data.recordings)
    assert f":{SECRETS['REDIS_PASSWORD']}@" in result.redis.url
    return result


def pod_environment(container, manifests):
    maps = (each for each in yaml.safe_load_all(manifests) if each["kind"] == "ConfigMap")
    maps, env = {each["metadata"]["name"]: each["data"] for each in maps}, {}
    for source in container.get("envFrom", ()):
        env |= maps[source["configMapRef"]["name"]]
    for entry in container["env"]:
        if "value" in entry:  # only an earlier variable can be referred to
            env[entry["name"]] = re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], entry["value"])
        elif secret := entry["valueFrom"].get("secretKeyRef"):
            env[entry["name"]] = SECRETS[secret["key"]]
        else:
            assert entry["valueFrom"]["fieldRef"]["fieldPath"] == "status.podIP"
            env[entry["name"]] = ADDRESS
    return env


@pytest.mark.parametrize("image", IMAGES)
def test_a_dockerfile_passes_hadolint_and_drops_root(image):
    output([tool("hadolint"), DOCKER / f"{image}.Dockerfile"])
    assert int(Dockerfile(image).last_stage["USER"]) > 0


def test_the_workers_image_has_what_triton_compiles_with():
    stage = Dockerfile("worker").last_stage
    assert stage["FROM"].startswith("python:")  # whose images have Python.h
    assert {"gcc", "libc6-dev"} <= set(stage["RUN"].split())


def test_the_build_context_is_exactly_what_is_copied():
    rules = (servers.ROOT / ".dockerignore").read_text().splitlines()
    copied = {source for image in IMAGES for source, _ in Dockerfile(image).copies()}
    assert "*" in rules
    assert {rule[1:] for rule in rules if rule.startswith("!")} == copied
    assert all((servers.ROOT / source).exists() for source in copied)


@pytest.mark.parametrize("missing", ["ADDRESS", *SECRETS])
def test_compose_has_no_default_for_a_secret_or_the_address(missing):
    with pytest.raises(AssertionError, match=f"required variable {missing}"):
        compose(**({"ADDRESS": ADDRESS} | SECRETS | {missing: ""}))


def test_compose_mounts_files_that_exist(services):
    mounts = [mount for service in services.values() for mount in service["volumes"]]
    files = [Path(mount["source"]) for mount in mounts if mount["type"] == "bind"]
    assert files and [file for file in files if not file.is_file()] == []


@pytest.mark.parametrize("name", ["gateway-1", "gateway-2", "worker"])
def test_a_compose_service_has_valid_settings_and_time_to_drain(services, name):
    result = loaded(name.partition("-")[0], services[name]["environment"])
    minutes, seconds = re.fullmatch(r"(\d+)m(\d+)s", services[name]["stop_grace_period"]).groups()
    assert 60 * int(minutes) + int(seconds) > result.fleet.drain_s


def test_composes_gateways_share_no_rtp_port_and_have_no_volume(services):
    both = [services["gateway-1"], services["gateway-2"]]
    first, second = (loaded("gateway", each["environment"]).media for each in both)
    assert first.last_port < second.first_port
    assert [m for s in both for m in s["volumes"] if m["type"] == "volume"] == []


@pytest.mark.parametrize("version", ["1.28", "1.37"])
def test_the_manifests_fit_kubernetes_schemas(manifests, tmp_path, version):
    manifests += "---\n" + (DOCKER / "kubernetes/import.yaml").read_text()
    (file := tmp_path / "all.yaml").write_text(manifests)
    command = [tool("kubernetes-validate"), "--strict", "--kubernetes-version", version, file]
    # It only warns of a kind that it has no schema for.
    assert output(command).count(" passed for ") == len(list(yaml.safe_load_all(manifests)))


@pytest.mark.parametrize("name", ["gateway", "worker"])
def test_a_pod_has_valid_settings_and_drains(manifests, name):
    workload = of_kind(manifests, "StatefulSet", "Deployment")[name]
    pod = workload["template"]["spec"]
    [container] = pod["containers"]
    result = loaded(name, pod_environment(container, manifests))
    assert pod["terminationGracePeriodSeconds"] > result.fleet.drain_s
    assert of_kind(manifests, "PodDisruptionBudget")[name]["selector"] == workload["selector"]

    http = result.http if name == "gateway" else result.worker
    assert str(http.advertise) == f"{ADDRESS}:{http.listen.port}"
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert ports[container[probe]["httpGet"]["port"]] == http.listen.port

    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    [home] = [volume for volume, path in mounts.items() if path == Dockerfile(name).env["HOME"]]
    claims = [claim["metadata"]["name"] for claim in workload.get("volumeClaimTemplates", ())]
    assert claims == ([home] if name == "worker" else [])
    if name == "gateway":
        assert {"name": home, "emptyDir": {}} in pod["volumes"]
        assert result.data.dir.is_relative_to(Dockerfile(name).env["HOME"])
        assert pod["hostNetwork"] and ports["sip"] == result.sip.listen.port


def test_the_gateways_and_the_import_reach_the_stores_as_their_users(manifests):
    job = yaml.safe_load((DOCKER / "kubernetes/import.yaml").read_text())["spec"]
    pods = of_kind(manifests, "StatefulSet", "Deployment") | {"import": job}
    containers = {name: each["template"]["spec"]["containers"][0] for name, each in pods.items()}
    env = {name: pod_environment(each, manifests) for name, each in containers.items()}
    port = {name: each["ports"][0]["port"] for name, each in of_kind(manifests, "Service").items()}
    user = env["postgres"]["POSTGRES_USER"]
    wanted = env["seaweedfs"] | {
        "TRUNKLINE_DATA_URL": f"postgresql://{user}@postgres:{port['postgres']}/{user}",
        "PGPASSWORD": env["postgres"]["POSTGRES_PASSWORD"],
        "AWS_ENDPOINT_URL": f"http://seaweedfs:{port['seaweedfs']}",
    }
    assert wanted.items() <= env["gateway"].items() & env["import"].items()


def test_each_service_finds_its_pods_port(manifests):
    pods = [each["template"] for each in of_kind(manifests, "StatefulSet", "Deployment").values()]
    for service in of_kind(manifests, "Service").values():
        [pod] = [each for each in pods if each["metadata"]["labels"] == service["selector"]]
        names = {port["name"] for port in pod["spec"]["containers"][0]["ports"]}
        assert {port["targetPort"] for port in service["ports"]} <= names


def test_kamailio_accepts_its_pods_arguments(manifests):
    [container] = of_kind(manifests, "DaemonSet")["kamailio"]["template"]["spec"]["containers"]
    arguments = [each.replace("$(POD_IP)", ADDRESS) for each in container["args"]]
    command = [requirements.program("kamailio"), "-c", "-f", DOCKER / "kamailio.cfg", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert re.findall(rf"(\w+): {ADDRESS}\b.*:5060", done.stdout) == ["udp", "tcp"]


def test_the_dashboards_panels_do_not_overlap():
    panels = json.loads((DOCKER / "grafana/trunkline.json").read_text())["panels"]
    cells = [
        cell
        for at in (panel["gridPos"] for panel in panels)
        for cell in itertools.product(
            range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"])
        )
    ]
    assert len(cells) == len(set(cells)) and max(cells)[0] < 24
    assert len({panel["id"] for panel in panels}) == len(panels)
