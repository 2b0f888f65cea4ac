"""deploy/compose.yaml under Docker, by the manual's recipe."""

import json
import shutil

import pytest
from farm import Farm
from jobs import JOBS
from processes import LOGS, REPOSITORY, attempt, run, server, succeeds, until

# By the names that Compose would give them.
IMAGES = {
    "postgres:17": "postgres",
    "kiln-s3:latest": "kiln-s3:new",
    "kiln-migrate:latest": "kiln-coordinator:new",
    "kiln-coordinator:latest": "kiln-coordinator:new",
    "kiln-worker:latest": "kiln-worker:new",
}
WORKERS = 2


@pytest.fixture(scope="module")
def docker(containerd):
    # With this on, dockerd leaves the firewall's policy open for the cluster that comes after it.
    with open("/proc/sys/net/ipv4/ip_forward", "w") as forwarding:
        forwarding.write("1")
    with server(f"dockerd --config-file {REPOSITORY}/tests/fleet/node/dockerd.json"):
        until("Docker answers", lambda: succeeds("docker-compose ls"), seconds=30)
        for name, ours in IMAGES.items():
            run(f"buildah push localhost/{ours} docker-daemon:{name}")
        yield
    run("find /var/lib/docker -xdev -type f -delete")


@pytest.fixture(scope="module")
def deploy(docker, tmp_path_factory):
    """A copy of the folder deploy, with the farm up."""
    folder = shutil.copytree(REPOSITORY / "deploy", tmp_path_factory.mktemp("compose") / "deploy")
    manual = (REPOSITORY / "docs/deploy.md").read_text()
    run("bash -ec", manual.split("cd deploy\n")[1].split("docker compose")[0], cwd=folder)
    try:
        run(f"docker-compose up --detach --no-build --pull never --scale worker={WORKERS}", cwd=folder)
        yield folder
    finally:
        (LOGS / "compose.log").write_text(attempt("docker-compose logs", cwd=folder).stdout)
        run("docker-compose down --volumes", cwd=folder)


@pytest.fixture
def farm(deploy, tmp_path):
    secrets = dict(line.split("=") for line in (deploy / ".env").read_text().split())
    farm = Farm({"KILN_SERVER": "http://127.0.0.1:7420", "KILN_TOKEN": secrets["ADMIN_TOKEN"]}, tmp_path)
    until("the workers have registered", lambda: len(farm.kiln("workers")) == WORKERS)
    return farm


def inspect(deploy, service):
    """The first container of a service."""
    container = run(f"docker-compose ps --quiet {service}", cwd=deploy).split()[0]
    return json.loads(run("curl --fail --unix-socket /run/docker.sock", f"http://docker/containers/{container}/json"))


def test_no_container_restarts_on_the_way_up(farm, deploy):
    for service in ["postgres", "s3", "coordinator", "worker"]:
        assert inspect(deploy, service)["RestartCount"] == 0, service


@pytest.mark.parametrize("job", JOBS)
def test_job(farm, job):
    job(farm)


def test_the_manuals_demo(farm):
    assert farm.kiln("demo")["summary"]["verification"]["bit_exact"]


@pytest.mark.parametrize(("service", "port"), [("postgres", 5432), ("s3", 9000)])
def test_only_the_coordinator_reaches_the_storage(deploy, service, port):
    address = inspect(deploy, service)["NetworkSettings"]["Networks"]["kiln_default"]["IPAddress"]
    connect = f"timeout 3 bash -c ': </dev/tcp/{address}/{port}'"
    run(f"docker-compose exec -T coordinator {connect}", cwd=deploy)
    assert attempt(f"docker-compose exec -T worker {connect}", cwd=deploy).returncode != 0


def test_results_outlast_the_containers(farm, deploy):
    job = farm.submit({"output": "kept"})
    farm.ended(job)
    run("docker-compose down", cwd=deploy)
    run(f"docker-compose up --detach --no-build --pull never --scale worker={WORKERS}", cwd=deploy)
    farm.kiln(f"get {job} --out out")
    assert (farm.folder / "out/output.txt").read_text() == "kept"
