"""An upgrade from the last release's chart and images, while jobs keep coming."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from chart import prepared_release, query
from cluster import load_image
from jobs import pipeline
from processes import REPOSITORY, STATE, until

OLD = "0.1.0"
MAX_JOBS = 1500
VALUES = {"pools": {"default": {"replicas": 2, "settings": {"slots": 4}}}}


def submit_until(stop, farm, jobs):
    """Keeps about half of the slots busy. Each job's output is its number."""
    while not stop.wait(0.5):
        assert len(jobs) < MAX_JOBS
        jobs.append(farm.submit({"sleep": "2s", "output": str(len(jobs))}))


def submit_with_keyframe(farm, height):
    """A rollout with an option that the last release does not know."""
    ball = '<worldbody><body><joint type="slide" axis="0 0 1"/><geom size="0.1"/></body></worldbody>'
    (farm.folder / "ball.xml").write_text(f'<mujoco>{ball}<keyframe><key qpos="{height}"/></keyframe></mujoco>')
    return farm.kiln("bench rollout --mjcf ball.xml --keyframe 0 --batch_size 1 --nstep 10 --detach")["id"]


def settled_pods(release, component, tag):
    """The names of a component's pods, once all of them have this tag and none is on its way out."""

    def settled():
        pods = release.pods(f"app.kubernetes.io/component={component}")
        done = all(
            pod["spec"]["containers"][0]["image"].endswith(f":{tag}") and "deletionTimestamp" not in pod["metadata"]
            for pod in pods
        )
        return done and {pod["metadata"]["name"] for pod in pods}

    return until(f"every {component} is {tag}", settled)


def test_an_upgrade_under_load_loses_no_job(cluster, tmp_path):
    load_image(f"kiln-coordinator:{OLD}")
    load_image(f"kiln-worker:{OLD}")
    jobs, stop, workers = [], threading.Event(), set()
    with prepared_release("upgrade") as release, ThreadPoolExecutor() as threads:
        old, new = release.farm(tmp_path, OLD), release.farm(tmp_path)

        def serves(coordinator, worker):
            """Checks that these versions, and no others, finish new jobs."""
            settled_pods(release, "coordinator", coordinator)
            workers.update(settled_pods(release, "worker", worker))
            count = len(jobs)
            until("more jobs are submitted", lambda: len(jobs) > count + 10 or load.done())
            assert old.ended(jobs[-1])["state"] == "succeeded"
            assert release.restarts() == 0

        release.deploy(VALUES, STATE / "releases" / OLD / "deploy/helm/kiln", coordinator=OLD, worker=OLD)
        load = threads.submit(submit_until, stop, old, jobs)
        try:
            serves(OLD, OLD)
            release.deploy(VALUES, worker=OLD)
            serves("new", OLD)
            rollout = submit_with_keyframe(new, height=5)
            serves("new", OLD)
            assert "lacks Kiln" in new.kiln("jobs show", rollout)["waiting_reason"]
            release.deploy(VALUES)
            serves("new", "new")
        finally:
            stop.set()
        load.result()

        migrations = list((REPOSITORY / "migrations").glob("*.sql"))
        assert int(query("upgrade", "SELECT count(*) FROM _sqlx_migrations")) == len(migrations)
        assert sorted(job["id"] for job in new.kiln(f"jobs list --limit {MAX_JOBS}")) == sorted([*jobs, rollout])
        assert new.ended(rollout)["state"] == "succeeded"
        new.kiln(f"get {rollout} --out rollout")
        assert np.load(tmp_path / "rollout/initial_states.npy")[0, 1] == 5
        finishers = set()
        for number, job in enumerate(jobs):
            *earlier, last = new.ended(job)["attempts"]
            assert last["outcome"] == "succeeded" and all(attempt["outcome"] == "released" for attempt in earlier)
            finishers.add(last["worker_name"])
            new.kiln(f"get {job} --out {number}")
            assert (tmp_path / str(number) / "output.txt").read_text() == str(number)
        assert finishers == workers
        pipeline(new)
