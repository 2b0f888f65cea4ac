"""The chart under a kubelet: its jobs, what confines them, and the loss of a pod."""

import json
from pathlib import Path

import pytest
from chart import prepared_release
from jobs import JOBS, gather
from processes import REPOSITORY, run

MIB = 1 << 20
TOOLS = {"bash": "/bin/bash", "python": "/opt/engines/bin/python"}
# Each pool has a queue of its own name.
VALUES = {
    "networkPolicy": {"workerEgress": [{"ports": [{"port": 9000}]}]},
    "pools": {
        "default": {"tools": TOOLS},
        "uring": {"tools": TOOLS, "queues": ["uring"], "seccompProfile": "io-uring.json"},
        "pread": {"queues": ["pread"], "seccompProfile": "no-io-uring.json"},
        "small": {"queues": ["small"], "resources": {"limits": {"cpu": 2, "memory": "512Mi"}}},
    },
}
both_profiles = pytest.mark.parametrize("pool", ["default", "uring"])


def install_profiles():
    folder = Path("/var/lib/kubelet/seccomp")
    folder.mkdir(exist_ok=True)
    text = (REPOSITORY / "deploy/seccomp/io-uring.json").read_text()
    (folder / "io-uring.json").write_text(text)
    # Before version 2, containerd's default allows io_uring. This one forbids it whatever the version.
    profile = json.loads(text)
    profile["syscalls"].append({"action": "SCMP_ACT_ERRNO", "names": ["io_uring_setup"]})
    (folder / "no-io-uring.json").write_text(json.dumps(profile))


@pytest.fixture(scope="module")
def release(cluster):
    install_profiles()
    with prepared_release("main") as release:
        release.deploy(VALUES)
        yield release


@pytest.fixture
def farm(release, tmp_path):
    return release.farm(tmp_path)


def test_no_pod_restarts_on_the_way_up(release, farm):
    assert release.restarts() == 0
    assert sorted(worker["pool"] for worker in farm.kiln("workers")) == sorted(VALUES["pools"])
    release.kubectl("wait jobs --all --for condition=Complete --timeout 1m")


@pytest.mark.parametrize("job", JOBS)
def test_job(farm, job):
    job(farm)


@pytest.mark.parametrize("deployment", ["coordinator", "pool-default"])
def test_the_root_is_read_only(release, deployment):
    assert "Read-only file system" in release.execute(deployment, "touch", "/tmp/file").stderr


@both_profiles
def test_a_tool_in_a_venv_can_use_multiprocessing(farm, pool):
    script = "import multiprocessing as m, numpy; m.Pool(2).map(abs, [1]); m.Manager().dict()"
    assert farm.kiln(f"tool python --queue {pool} -- -c", script)["state"] == "succeeded"


@both_profiles
@pytest.mark.parametrize(
    "script",
    ["cat /etc/kiln/tls/ca.crt", "echo >>/var/lib/kiln/file", ": </dev/tcp/127.0.0.1/7421"],
    ids=["read", "write", "connect"],
)
def test_a_confined_tool_may_not_do_what_its_pod_may(release, farm, pool, script):
    assert release.execute(f"pool-{pool}", "bash", "-c", script).returncode == 0
    farm.kiln(f"tool bash --queue {pool} --output said --out out -- -c", f"({script}) 2>said; true")
    said = (farm.folder / "out/said").read_text()
    assert "Permission denied" in said or "Operation not permitted" in said


@both_profiles
def test_seccomp_forbids_a_user_namespace(release, pool):
    run("setpriv --reuid 10001 unshare --user true")
    assert "Operation not permitted" in release.execute(f"pool-{pool}", "unshare", "--user", "true").stderr


def allows_io_uring(release, pool):
    setup = "import ctypes; print(ctypes.CDLL(None).syscall(425, 1, ctypes.create_string_buffer(120)))"
    return int(release.execute(f"pool-{pool}", "python3", "-c", setup).stdout) >= 0


def test_a_gather_uses_io_uring_where_seccomp_allows_it(release, farm):
    expected = {"uring": "io_uring", "pread": "pread"}
    expected["default"] = "io_uring" if allows_io_uring(release, "default") else "pread"
    assert {pool: gather(farm, f"--queue {pool}")["engine"] for pool in expected} == expected


def test_a_worker_takes_its_size_from_the_pods_limits(farm):
    sizes = {worker["pool"]: (worker["slots"], worker["memory_bytes"]) for worker in farm.kiln("workers")}
    assert sizes["default"] == (1, (2048 - 128) * MIB)
    assert sizes["small"] == (2, (512 - 32) * MIB)


def test_kiln_stops_a_job_at_the_memory_limit_before_the_kernel_does(release, farm):
    # It is a race, and the kernel's best chance is in a small pod.
    for _ in range(10):
        job = farm.ended(farm.submit({"allocate": "1GiB", "sleep": "30s"}, "--queue small"))
        assert job["failure"]["class"] == "out_of_memory", job["failure"]
    assert release.restarts() == 0


@pytest.mark.parametrize(
    ("sleep", "outcomes"),
    [("6s", ["succeeded"]), ("20s", ["released", "succeeded"])],
    ids=["within_the_grace", "beyond_the_grace"],
)
def test_deleting_a_busy_pod_costs_no_attempt(release, farm, sleep, outcomes):
    job = farm.submit({"sleep": sleep})
    pod = farm.job_in(job, "running")["attempts"][0]["worker_name"]
    release.kubectl(f"delete pod {pod} --wait=false")
    assert farm.kiln("jobs show", job)["state"] == "running"
    attempts = farm.ended(job)["attempts"]
    assert [attempt["outcome"] for attempt in attempts] == outcomes
    assert pod not in [attempt["worker_name"] for attempt in attempts[1:]]
