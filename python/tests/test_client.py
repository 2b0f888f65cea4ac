import asyncio
import socket
from pathlib import Path

import numpy as np
import pytest

import kiln

ENDLESS = {"noop": {"sleep": "10m", "log": ["asleep"]}}


def test_a_job_is_submitted_watched_listed_and_downloaded(client):
    job = client.submit(
        {"noop": {"log": ["one", "two"], "output": "hello"}}, name="--greeting", priority=-3
    )
    updates = list(client.watch(job))
    assert [line.text for it in updates for line in it.lines] == ["one", "two"]
    assert updates[-1].job.state == client.wait(job.id).state == "succeeded"
    assert [line.text for line in client.logs(job)] == ["one", "two"]
    assert (client.job(job).name, client.job(job).record["priority"]) == ("--greeting", -3)
    assert client.list(kind="noop", state="succeeded", limit=1) == [job]
    assert [it.read_text() for it in client.download(job, "out")] == ["hello"]


def test_a_command_or_a_job_file_is_a_job(client):
    np.save("table.npy", np.arange(12).reshape(4, 3))
    np.save("index.npy", [3, 0])
    Path("job.toml").write_text('[gather]\nfeatures = "table.npy"\nindex = "index.npy"')
    for job in [
        client.submit("gather", "table.npy", Path("index.npy"), pread=True),
        client.submit("job.toml"),
    ]:
        (rows,) = client.download(client.wait(job), job.id)
        assert np.load(rows).tolist() == [[9, 10, 11], [0, 1, 2]]
    bench = client.submit(
        "bench gather", table_size="1MiB", row_sizes=[64, 128], engines="pread", batches=1
    )
    assert {it["row_bytes"] for it in client.wait(bench).summary["cases"]} == {64, 128}


@pytest.mark.parametrize(
    ("job", "kind"),
    [
        ({"noop": {"fail": "bad_input"}}, kiln.BadInputError),
        ({"noop": {"fail": "deterministic"}}, kiln.DeterministicError),
        ({"noop": {"fail": "crash"}}, kiln.CrashError),
        ({"noop": {"fail": "storage"}}, kiln.StorageError),
        ({"noop": {"fail": "out_of_memory"}}, kiln.OutOfMemoryError),
        ({"noop": {"fail": "worker_lost"}}, kiln.WorkerLostError),
        ({**ENDLESS, "timeout": "1s"}, kiln.JobTimeoutError),
    ],
)
def test_each_class_of_failure_has_its_exception(client, job, kind):
    with pytest.raises(kind) as raised:
        client.wait(client.submit(job, max_attempts=1))
    assert str(raised.value) == raised.value.job.record["failure"]["message"]


def test_a_timeout_leaves_the_job_and_a_cancel_ends_it(client):
    job = client.submit(ENDLESS)
    with pytest.raises(TimeoutError):
        client.wait(job, timeout=0.1)
    with pytest.raises(kiln.BadInputError, match="is still"):
        client.download(job, "out")
    assert client.cancel(job).state == "cancelled"
    with pytest.raises(kiln.JobCancelledError):
        client.wait(job)


def test_many_jobs_come_as_they_end(client):
    last = client.submit(ENDLESS, queue="nobody")
    others = [client.submit({"noop": {}}) for _ in range(80)]
    ended = client.as_completed([last, *others, others[0].id])
    assert {next(ended) for _ in others} == set(others)
    client.cancel(last)
    assert [(it, it.state) for it in ended] == [(last, "cancelled")]


def test_asyncio_has_the_same_calls(client):
    async def main():
        async with kiln.AsyncClient() as farm:
            stuck = await farm.submit(ENDLESS, queue="nobody")
            waiting = asyncio.create_task(farm.wait(stuck))
            jobs = await asyncio.gather(
                *(farm.submit({"noop": {"output": "x", "log": ["a"]}}) for _ in range(5))
            )
            assert {it async for it in farm.as_completed(jobs)} == set(jobs)
            assert [line.text async for it in farm.watch(jobs[0]) for line in it.lines] == ["a"]
            assert [it.text for it in await farm.logs(jobs[0])] == ["a"]
            assert len(await farm.download(jobs[0], "out")) == 1
            with pytest.raises(TimeoutError):
                await farm.wait(stuck, timeout=0.1)
            assert stuck in await farm.list(state="queued") and not waiting.done()
            await farm.cancel(await farm.job(stuck))
            with pytest.raises(kiln.JobCancelledError):
                await waiting

    asyncio.run(main())


def test_settings_come_from_arguments_then_variables_then_the_file(client, command, monkeypatch):
    token = command("token create --role admin").stdout.strip()
    Path("kiln.toml").write_text(f'server = "{client.address}"\ntoken = "{token}"')
    monkeypatch.setenv("KILN_CONFIG", "kiln.toml")
    assert kiln.Client().list(limit=0) == [] and kiln.Client().address == client.address
    monkeypatch.setenv("KILN_TOKEN", "wrong")
    with pytest.raises(kiln.BadInputError, match="token"):
        kiln.Client().list()
    result = kiln.pipeline("zoo:tiny", "mesh64", server=client.address, token=token, progress=False)
    assert kiln.Client(client.address, token).job(result.job).state == "succeeded"
    monkeypatch.setenv("KILN_STACK_TIMEOUT", "soon")
    with pytest.raises(kiln.BadInputError, match="soon"):
        kiln.Client()


def test_a_client_works_in_the_project_that_it_names(client, command):
    made = command("token create --role submitter --project vision --also speech:submitter")
    vision, speech = (
        kiln.Client(client.address, made.stdout.strip(), project=name)
        for name in ("vision", "speech")
    )
    job = vision.wait(vision.submit({"noop": {}}))
    assert vision.list() == [job] and speech.list() == []
    with pytest.raises(kiln.BadInputError, match="is in the project vision"):
        speech.job(job)
    stranger = command("token create --role viewer --project speech").stdout.strip()
    with pytest.raises(kiln.BadInputError, match="no job"):
        kiln.Client(client.address, stranger).job(job)


def test_a_farm_that_is_down_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(kiln.UnreachableError, match=address):
            kiln.Client(address, "token")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda it: it.submit("pipelin"), "choose from .*pipeline"),
        (lambda it: it.submit("doctor"), "not a job"),
        (lambda it: it.submit({"nop": {}}), "noop"),
        (lambda it: it.submit({"noop": {"output": object()}}), "object"),
        (lambda it: it.submit("pipeline", "zoo:tiny", target="mesh64", out="out"), "download"),
        (lambda it: it.submit("pipeline", "zoo:tiny"), "--target"),
        (lambda it: it.submit("tune", data_path=".", clang_path="clang"), "tools"),
        (lambda it: it.job("seven"), "seven"),
        (lambda it: it.list(state="happy"), "happy"),
    ],
)
def test_bad_input_names_its_cause(client, call, words):
    with pytest.raises(kiln.BadInputError, match=words):
        call(client)


def test_ctrl_c_cancels_a_compilation_on_the_farm(client, interrupt):
    program = """
import kiln
try:
    kiln.pipeline("zoo:resnet18", "mesh64", objective="latency", name="stopped", server=kiln.Client())
except KeyboardInterrupt:
    print("stopped")
"""
    assert interrupt(program, cue="search") == "stopped\n"
    with pytest.raises(kiln.JobCancelledError):
        client.wait(*client.list(search="stopped"))
