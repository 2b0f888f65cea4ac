"""Installs the chart as docs/deploy.md says: storage first, then the secrets, then Helm."""

import json
import secrets
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cluster import ETC, get
from farm import Farm
from processes import LOGS, REPOSITORY, attempt, run, until

CHART = REPOSITORY / "deploy/helm/kiln"
PASSWORD = secrets.token_hex(16)
AUTHORITY = ETC / "farm-ca"
NEW_CERTIFICATE = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1"


def create_secret(namespace, name, values):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}
    run(f"kubectl --namespace {namespace} create --filename -", input=json.dumps(secret))


def certificate_for(host):
    """The keys of a secret, as cert-manager writes them."""
    stem = ETC / host
    run(f"""{NEW_CERTIFICATE} -subj /CN={host} -CA {AUTHORITY}.crt -CAkey {AUTHORITY}.key -out {stem}.crt
        -keyout {stem}.key -addext subjectAltName=DNS:{host} -addext basicConstraints=CA:FALSE""")
    files = {"tls.crt": f"{stem}.crt", "tls.key": f"{stem}.key", "ca.crt": f"{AUTHORITY}.crt"}
    return {key: Path(file).read_text() for key, file in files.items()}


def start_storage():
    run(f"{NEW_CERTIFICATE} -subj /CN=authority -out {AUTHORITY}.crt -keyout {AUTHORITY}.key")
    create_secret("default", "postgres-tls", certificate_for("postgres.default.svc"))
    users = {"POSTGRES_USER": "kiln", "MINIO_ROOT_USER": "kiln"}
    create_secret("default", "storage", {**users, "POSTGRES_PASSWORD": PASSWORD, "MINIO_ROOT_PASSWORD": PASSWORD})
    run(f"kubectl apply --filename {ETC}/storage.yaml")
    run("kubectl wait pod/postgres pod/s3 --for condition=Ready --timeout 2m")


def query(database, sql):
    return run(f"kubectl exec postgres -- psql --username kiln --dbname {database} --tuples-only --no-align -c", sql)


@dataclass
class Release:
    """The release `farm`. Its namespace's name is also its database's, and its folder's in the bucket."""

    namespace: str
    token: str

    def deploy(self, values, chart=CHART, coordinator="new", worker="new"):
        """Installs it, or upgrades it."""
        run(
            f"""helm upgrade --install farm {chart} --namespace {self.namespace} --wait --timeout 4m
            --values {REPOSITORY}/tests/fleet/values.yaml --values - --set store.url=s3://kiln/{self.namespace}
            --set-string images.coordinator.tag={coordinator},images.worker.tag={worker}""",
            input=json.dumps(values),
        )

    def farm(self, folder, client="new"):
        server = f"https://farm-kiln.{self.namespace}.svc:7420"
        return Farm(
            {"KILN_SERVER": server, "KILN_TOKEN": self.token, "KILN_CA_CERT": f"{AUTHORITY}.crt"}, folder, client
        )

    def pods(self, selector):
        return get(self.namespace, f"pods --selector {selector}")["items"]

    def kubectl(self, line):
        return run(f"kubectl --namespace {self.namespace} {line}")

    def execute(self, deployment, *command):
        """Runs a command in one of a Deployment's pods, beside Kiln."""
        return attempt(f"kubectl --namespace {self.namespace} exec deployment/farm-kiln-{deployment} --", *command)

    def restarts(self):
        pods = self.pods("'app.kubernetes.io/component in (coordinator, worker)'")
        return sum(status["restartCount"] for pod in pods for status in pod["status"].get("containerStatuses", []))


@contextmanager
def prepared_release(namespace):
    """All that the chart needs, in a namespace that admits only restricted pods."""
    run(f"kubectl create namespace {namespace}")
    run(f"kubectl label namespace {namespace} pod-security.kubernetes.io/enforce=restricted")
    query("kiln", f"CREATE DATABASE {namespace}")
    url = f"postgres://kiln:{PASSWORD}@postgres.default.svc/{namespace}?sslrootcert=/etc/postgres/ca.crt"
    tokens = {role: secrets.token_hex(32) for role in ["admin", "worker", "viewer"]}
    create_secret(namespace, "kiln-database", {"url": url, "ca.crt": Path(f"{AUTHORITY}.crt").read_text()})
    create_secret(namespace, "kiln-s3", {"access-key": "kiln", "secret-key": PASSWORD})
    create_secret(namespace, "kiln-tokens", tokens)
    create_secret(namespace, "kiln-tls", certificate_for(f"farm-kiln.{namespace}.svc"))
    release = Release(namespace, tokens["admin"])
    try:
        yield release
    finally:
        logs = "logs --selector app.kubernetes.io/name=kiln --prefix --tail -1 --ignore-errors"
        report = [attempt(f"kubectl --namespace {namespace} {line}").stdout for line in ["describe pods", logs]]
        (LOGS / f"{namespace}.log").write_text("".join(report))
        run(f"helm uninstall farm --namespace {namespace} --ignore-not-found")
        until("the release's pods are gone", lambda: not release.pods("app.kubernetes.io/component=worker"))
