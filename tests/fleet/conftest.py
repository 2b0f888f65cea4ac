import os

import pytest
from chart import start_storage
from cluster import running_cluster
from processes import REPOSITORY, server, succeeds, until

if "KILN_FLEET_SANDBOX" not in os.environ:
    pytest.exit("these tests would change the machine's network and kernel settings; run `make test-fleet`")

pytest.register_assert_rewrite("jobs")


@pytest.fixture(scope="session")
def containerd():
    with server(f"containerd --config {REPOSITORY}/tests/fleet/node/containerd.toml"):
        until("containerd answers", lambda: succeeds("ctr version"))
        yield


@pytest.fixture(scope="session")
def cluster(containerd):
    """A cluster of one node, which holds the images, a Postgres and a bucket."""
    with running_cluster():
        start_storage()
        yield
