"""A pool under KEDA, which is installed from its own manifests."""

import os
import re
from pathlib import Path

import pytest
from chart import prepared_release
from cluster import load_image
from processes import run, until

KEDA = os.environ.get("KILN_TEST_KEDA")
MOST = 3
VALUES = {"pools": {"default": {"autoscaling": {"enabled": True, "maxReplicas": MOST, "cooldownSeconds": 10}}}}

pytestmark = pytest.mark.skipif(not KEDA, reason="KEDA was NOT RUN; KILN_TEST_KEDA must name a built checkout of it")


@pytest.fixture(scope="module")
def keda(cluster):
    container = run("buildah from scratch").strip()
    run(f"buildah copy {container}", Path(KEDA, "bin"), "/")
    run(f"buildah config --user 65532 {container}")
    run(f"buildah commit --rm {container} localhost/keda")
    load_image("keda:latest")
    run("buildah rmi localhost/keda")
    manifests = run("kubectl kustomize", Path(KEDA, "config/default"))
    manifests = re.sub(r"image: ghcr\.io/kedacore/\S+", "image: localhost/keda:latest", manifests)
    manifests = manifests.replace("imagePullPolicy: Always", "imagePullPolicy: Never")
    run("kubectl apply --server-side --filename -", input=manifests)
    run("kubectl --namespace keda wait deployments --all --for condition=Available --timeout 4m")
    run("kubectl wait apiservice/v1beta1.external.metrics.k8s.io --for condition=Available --timeout 2m")
    yield
    run("kubectl delete --filename -", input=manifests)


def test_keda_scales_a_pool_from_zero_and_back(keda, tmp_path):
    with prepared_release("scaled") as release:
        release.deploy(VALUES)
        farm = release.farm(tmp_path)
        release.kubectl("wait jobs --all --for condition=Complete --timeout 2m")

        def is_empty():
            return not release.pods("app.kubernetes.io/component=worker") and not farm.kiln("workers")

        until("the pool is empty", is_empty)
        # These hold their workers until they are cancelled, and there is one more than the pool may grow to.
        jobs = [farm.submit({"sleep": "10m"}) for _ in range(MOST + 1)]
        until("the pool is full", lambda: len(farm.kiln("jobs list --state running")) == MOST, seconds=180)
        assert len(release.pods("app.kubernetes.io/component=worker")) == MOST
        last = farm.submit({"output": "done"})
        for job in jobs:
            farm.kiln("jobs cancel", job)
        assert farm.ended(last)["state"] == "succeeded"
        until("the pool is empty again", is_empty)
