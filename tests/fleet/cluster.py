"""Kubernetes on one node, whose parts run as plain processes in the sandbox."""

import json
import os
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

from processes import LOGS, REPOSITORY, attempt, run, server, succeeds, until

NODE = "10.200.0.1"
SERVICES = "10.202.0.0/24"
ETC = Path("/etc/kubernetes")
PKI = ETC / "pki"
ADMIN = ETC / "super-admin.conf"

SERVERS = {
    "etcd": "--data-dir /run/etcd",
    "kube-apiserver": f"""
        --etcd-servers http://127.0.0.1:2379 --bind-address {NODE} --advertise-address {NODE}
        --service-cluster-ip-range {SERVICES} --authorization-mode Node,RBAC --client-ca-file {PKI}/ca.crt
        --tls-cert-file {PKI}/apiserver.crt --tls-private-key-file {PKI}/apiserver.key
        --kubelet-client-certificate {PKI}/apiserver-kubelet-client.crt
        --kubelet-client-key {PKI}/apiserver-kubelet-client.key --kubelet-preferred-address-types InternalIP
        --service-account-issuer https://kubernetes.default.svc --service-account-key-file {PKI}/sa.pub
        --service-account-signing-key-file {PKI}/sa.key
        --requestheader-client-ca-file {PKI}/front-proxy-ca.crt --requestheader-username-headers X-Remote-User
        --requestheader-group-headers X-Remote-Group --requestheader-extra-headers-prefix X-Remote-Extra-
        --proxy-client-cert-file {PKI}/front-proxy-client.crt --proxy-client-key-file {PKI}/front-proxy-client.key""",
}
API_CLIENTS = {
    "kube-controller-manager": f"""
        --kubeconfig {ADMIN} --secure-port 0 --leader-elect=false --root-ca-file {PKI}/ca.crt
        --service-account-private-key-file {PKI}/sa.key --flex-volume-plugin-dir /run/volume-plugins""",
    "kube-scheduler": f"--kubeconfig {ADMIN} --secure-port 0 --leader-elect=false",
    "kubelet": f"--kubeconfig {ETC}/kubelet.conf --config {ETC}/kubelet.yaml --node-ip {NODE}",
    # The size of the connection table is the whole machine's.
    "kube-proxy": f"--kubeconfig {ADMIN} --conntrack-max-per-core 0 --oom-score-adj 0",
    "coredns": f"-conf {ETC}/Corefile",
}


def get(namespace, what):
    return json.loads(run(f"kubectl --namespace {namespace} get --output json {what}"))


def load_image(name):
    export = f"buildah push --quiet localhost/{name} docker-archive:/dev/stdout:localhost/{name}"
    run("bash -o pipefail -c", f"{export} | ctr --namespace k8s.io images import -")


def configure():
    shutil.rmtree(ETC, ignore_errors=True)
    shutil.copytree(REPOSITORY / "tests/fleet/node", ETC)
    shutil.copy(ETC / "pods.conflist", "/run/cni-config")
    version = run("kubelet --version").split()[1]
    flags = f"--kubernetes-version {version} --apiserver-advertise-address {NODE}"
    run(f"kubeadm init phase certs all {flags} --service-cidr {SERVICES}")
    run(f"kubeadm init phase kubeconfig all {flags}")
    os.environ["KUBECONFIG"] = str(ADMIN)
    # The tests' client finds a Service by the same name as a pod does.
    with open("/etc/resolv.conf", "a") as resolver:
        resolver.write("search cluster.local\noptions ndots:5\n")


@contextmanager
def running_cluster():
    configure()
    with ExitStack() as servers:
        for program, flags in SERVERS.items():
            servers.enter_context(server(f"{program} {flags}"))
        until("the API server is ready", lambda: succeeds("kubectl get --raw /readyz"))
        for image in ["pause:latest", "postgres:latest", "kiln-s3:new", "kiln-coordinator:new", "kiln-worker:new"]:
            load_image(image)
        run(
            "kubectl create clusterrolebinding kubelet --clusterrole system:kubelet-api-admin"
            " --user kube-apiserver-kubelet-client"
        )
        for program, flags in API_CLIENTS.items():
            servers.enter_context(server(f"{program} {flags}"))
        until("the node is ready", lambda: succeeds("kubectl wait node/node --for condition=Ready --timeout 0"))
        until("pods can be made", lambda: succeeds("kubectl get serviceaccount default"))
        try:
            yield
        finally:
            (LOGS / "events.log").write_text(attempt("kubectl events --all-namespaces").stdout)
