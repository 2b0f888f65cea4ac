//! The chart's objects in a dry run on a real kube-apiserver.

use reqwest::{Certificate, Response};
use serde_json::{Value, json};

use super::render;
use crate::rig::*;

struct ApiServer {
    url: String,
    client: reqwest::Client,
    _processes: [Process; 2],
}

impl ApiServer {
    async fn start(sandbox: &Sandbox) -> Self {
        let [etcd, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let flags = format!(
            "--data-dir etcd --listen-client-urls {etcd} --advertise-client-urls {etcd} --listen-peer-urls {peer} \
             --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        );
        let store = Process::spawn(&mut sandbox.launch(&installed("etcd"), &flags));
        let (authority, port) = (Authority::named("cluster"), free_port());
        authority.issue(
            "127.0.0.1",
            &["api.crt", "api.key"].map(|name| sandbox.path(name)),
        );
        sandbox.write("tokens.csv", "test-token,admin,1,system:masters");
        let url = format!("https://127.0.0.1:{port}");
        let flags = format!(
            "--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --endpoint-reconciler-type=none --tls-cert-file=api.crt --tls-private-key-file=api.key \
             --service-cluster-ip-range=10.0.0.0/24 --service-account-issuer={url} --service-account-key-file=api.crt \
             --service-account-signing-key-file=api.key --token-auth-file=tokens.csv --authorization-mode=RBAC"
        );
        let mut server = Process::spawn(&mut sandbox.launch(&installed("kube-apiserver"), &flags));
        server.says("Serving securely").await;
        install_crypto();
        let trusted = Certificate::from_pem(authority.pem().as_bytes()).unwrap();
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([trusted])
            .build()
            .unwrap();
        until("the API server is ready", async || {
            let ready = client
                .get(format!("{url}/readyz"))
                .bearer_auth("test-token")
                .send()
                .await;
            ready.is_ok_and(|answer| answer.status().is_success())
        })
        .await;
        Self {
            url,
            client,
            _processes: [server, store],
        }
    }

    async fn post(&self, path: &str, object: &Value) -> Response {
        let request = self
            .client
            .post(format!("{}{path}", self.url))
            .bearer_auth("test-token");
        request
            .header("content-type", "application/json")
            .body(object.to_string())
            .send()
            .await
            .unwrap()
    }

    /// Its refusal or its warning, if it has either.
    async fn complaint(&self, object: &Value) -> Option<String> {
        let (version, kind) = (
            object["apiVersion"].as_str()?,
            object["kind"].as_str()?.to_lowercase(),
        );
        let plural = format!("{kind}s")
            .replace("sss", "sses")
            .replace("ys", "ies");
        let root = if version == "v1" { "api" } else { "apis" };
        let path =
            format!("/{root}/{version}/namespaces/kiln/{plural}?dryRun=All&fieldValidation=Strict");
        let answer = self.post(&path, object).await;
        match answer.headers().get("warning") {
            Some(warning) => Some(warning.to_str().unwrap().to_owned()),
            None if answer.status().is_success() => None,
            None => Some(answer.text().await.unwrap()),
        }
    }
}

#[tokio::test]
async fn a_real_api_server_accepts_every_object_at_the_restricted_level() {
    let sandbox = Sandbox::new().await;
    let cluster = ApiServer::start(&sandbox).await;
    let labels = json!({ "pod-security.kubernetes.io/warn": "restricted" });
    let namespace = json!({ "metadata": { "name": "kiln", "labels": labels } });
    assert_eq!(
        cluster
            .post("/api/v1/namespaces", &namespace)
            .await
            .status(),
        201
    );

    let mut objects = render(&sandbox, "").await;
    let plain = "--set tls.existingSecret=,tls.allowPlaintext=true,store.existingSecret=,networkPolicy.workerEgress=null";
    objects.extend(render(&sandbox, plain).await);
    // The others are KEDA's and the Prometheus operator's, which this server does not know.
    objects.retain(|object| {
        !matches!(
            object["kind"].as_str().unwrap(),
            "ScaledObject" | "TriggerAuthentication" | "ServiceMonitor"
        )
    });
    assert_eq!(objects.len(), 2 * 14);
    for object in &objects {
        assert_eq!(cluster.complaint(object).await, None, "{object:#}");
    }

    let mut faulty = objects
        .into_iter()
        .find(|object| object["kind"] == "Deployment")
        .unwrap();
    faulty["spec"]["template"]["spec"]["securityContext"]["runAsNonRoot"] = false.into();
    assert_contains(cluster.complaint(&faulty).await.unwrap(), "restricted");
    faulty["spec"]["replica"] = 1.into();
    assert!(cluster.complaint(&faulty).await.is_some());
}
