"""Compiles MODEL.onnx through gRPC, and saves its report.

    pip install grpcio-tools
    python -m grpc_tools.protoc -I proto --python_out=. --grpc_python_out=. proto/kiln/v1/*.proto
    KILN_SERVER=... KILN_TOKEN=... PYTHONPATH=. python submit.py MODEL.onnx
"""

import hashlib
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit

import grpc
from kiln.v1 import artifacts_pb2 as artifacts
from kiln.v1 import artifacts_pb2_grpc, job_pb2, jobs_pb2, jobs_pb2_grpc, pipeline_pb2

CHUNK = 256 * 1024
TOKEN = [("authorization", f"Bearer {os.environ['KILN_TOKEN']}")]


def connect(url: str) -> grpc.Channel:
    scheme, address = url.split("://")
    if scheme == "https":
        return grpc.secure_channel(address, grpc.ssl_channel_credentials())
    is_local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
    if not is_local and os.environ.get("KILN_ALLOW_PLAINTEXT") != "true":
        sys.exit("KILN_SERVER is not on this machine; use https://, or set KILN_ALLOW_PLAINTEXT=true")
    return grpc.insecure_channel(address)


def upload(store: artifacts_pb2_grpc.ArtifactServiceStub, path: Path) -> artifacts.File:
    content = path.read_bytes()
    blob = artifacts.Blob(sha256=hashlib.sha256(content).hexdigest(), size=len(content))
    messages = [artifacts.UploadBlobRequest(blob=blob)]
    for start in range(0, len(content), CHUNK):
        messages.append(artifacts.UploadBlobRequest(data=content[start : start + CHUNK]))
    store.UploadBlob(iter(messages), metadata=TOKEN)
    return artifacts.File(name=path.name, blob=blob)


def run(jobs: jobs_pb2_grpc.JobServiceStub, spec: job_pb2.JobSpec) -> job_pb2.Job:
    request = jobs_pb2.SubmitJobsRequest(jobs=[job_pb2.JobRequest(spec=spec)])
    job_id = jobs.SubmitJobs(request, metadata=TOKEN).submissions[0].job_id
    for update in jobs.WatchJob(jobs_pb2.WatchJobRequest(job_id=job_id), metadata=TOKEN):
        for line in update.lines:
            print(line.text, file=sys.stderr)
    # The last message holds the ended job.
    return update.job


def main(model: Path) -> None:
    channel = connect(os.environ["KILN_SERVER"])
    store = artifacts_pb2_grpc.ArtifactServiceStub(channel)
    onnx = pipeline_pb2.OnnxModel(file=upload(store, model))
    pipeline = pipeline_pb2.PipelineSpec(onnx=onnx, builtin_target="mesh64")
    job = run(jobs_pb2_grpc.JobServiceStub(channel), job_pb2.JobSpec(pipeline=pipeline))
    if job.state != job_pb2.JOB_STATE_SUCCEEDED:
        sys.exit(job.failure.message or "the job was cancelled")
    print(job.result.summary_json)

    report = next(file for file in job.result.files if file.name == "report.html")
    chunks = store.DownloadBlob(artifacts.DownloadBlobRequest(blob=report.blob), metadata=TOKEN)
    Path(report.name).write_bytes(b"".join(chunk.data for chunk in chunks))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
