//! The chart's containers as local processes, with their own arguments, variables and probes. Only
//! what a cluster would provide is replaced: secrets, mounts, addresses and the Service's name.

use std::cell::Cell;
use std::collections::HashMap;

use kiln_client::Connector;
use kiln_proto::v1::*;
use reqwest::Certificate;
use rustix::process::Signal;
use serde_json::Value;

use super::render;
use crate::rig::*;

struct Node {
    objects: Vec<Value>,
    /// By `SECRET/KEY`.
    secrets: HashMap<&'static str, String>,
    service_port: u16,
    pods: Cell<u32>,
    prober: reqwest::Client,
    sandbox: Sandbox,
}

struct Pod {
    process: Process,
    container: Value,
    port: u16,
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

impl Node {
    fn object(&self, kind: &str, name: &str) -> &Value {
        let named = |object: &&Value| {
            text(&object["metadata"]["name"]).starts_with(&format!("farm-kiln-{name}"))
        };
        self.objects
            .iter()
            .filter(|object| object["kind"] == kind)
            .find(named)
            .unwrap()
    }

    /// Lays out a pod's volumes under `root`, and returns their mount points.
    fn mount<'a>(&self, spec: &'a Value, root: &str) -> Vec<&'a str> {
        let mount = |mount: &'a Value| {
            let (path, mut volumes) = (text(&mount["mountPath"]), list(&spec["volumes"]));
            std::fs::create_dir_all(self.sandbox.path(&format!("{root}{path}"))).unwrap();
            let secret = &volumes
                .find(|volume| volume["name"] == mount["name"])
                .unwrap()["secret"];
            for (name, content) in &self.secrets {
                let (owner, key) = name.split_once('/').unwrap();
                let wanted = secret["items"].is_null()
                    || list(&secret["items"]).any(|item| item["key"] == key);
                if secret["secretName"] == owner && wanted {
                    self.sandbox.write(&format!("{root}{path}/{key}"), content);
                }
            }
            path
        };
        list(&spec["containers"][0]["volumeMounts"])
            .map(mount)
            .collect()
    }

    fn start(&self, kind: &str, name: &str, port: u16) -> Pod {
        let spec = &self.object(kind, name)["spec"]["template"]["spec"];
        let (container, root) = (
            &spec["containers"][0],
            format!("pod-{}", self.pods.replace(self.pods.get() + 1)),
        );
        let mounts = self.mount(spec, &root);
        let mut command = self.sandbox.command("");
        command
            .args(list(&container["args"]).map(text))
            .env("KILN_WORKER_NAME", &root);
        for variable in list(&container["env"]) {
            let from = &variable["valueFrom"]["secretKeyRef"];
            let mut value = match variable["value"].as_str() {
                Some(value) => value.replace(
                    "farm-kiln.kiln.svc:7420",
                    &format!("127.0.0.1:{}", self.service_port),
                ),
                None => self.secrets
                    [format!("{}/{}", text(&from["name"]), text(&from["key"])).as_str()]
                .clone(),
            };
            if value == format!("0.0.0.0:{}", container["ports"][0]["containerPort"])
                || value.starts_with("0.0.0.0:") && port == 0
            {
                value = format!("127.0.0.1:{port}");
            }
            assert!(
                !value.starts_with("0.0.0.0"),
                "{value} is not the container's port"
            );
            for mount in &mounts {
                value = value.replace(
                    mount,
                    &format!("{}{mount}", self.sandbox.path(&root).display()),
                );
            }
            command.env(text(&variable["name"]), value);
        }
        Pod {
            process: Process::spawn(&mut command),
            container: container.clone(),
            port,
        }
    }

    async fn until_probe(&self, pod: &Pod, probe: &str, status: u16) {
        let get = &pod.container[probe]["httpGet"];
        assert_eq!(get["port"], pod.container["ports"][0]["name"]);
        let scheme = get["scheme"].as_str().unwrap_or("HTTP").to_lowercase();
        let url = format!("{scheme}://127.0.0.1:{}{}", pod.port, text(&get["path"]));
        let gives = async || {
            self.prober
                .get(&url)
                .send()
                .await
                .is_ok_and(|answer| answer.status() == status)
        };
        until(&format!("{url} gives {status}"), gives).await;
    }

    async fn deploy(&self, name: &str, port: u16) -> Pod {
        let pod = self.start("Deployment", name, port);
        self.until_probe(&pod, "livenessProbe", 200).await;
        self.until_probe(&pod, "readinessProbe", 200).await;
        pod
    }

    /// Asks as the pool's ScaledObject tells KEDA to.
    async fn until_keda_wants(&self, workers: u64) {
        let trigger =
            &self.object("ScaledObject", "pool-default")["spec"]["triggers"][0]["metadata"];
        let url = text(&trigger["url"]).replace(
            "farm-kiln.kiln.svc:7420",
            &format!("127.0.0.1:{}", self.service_port),
        );
        until(&format!("KEDA would want {workers} workers"), async || {
            let answer = self
                .prober
                .get(&url)
                .bearer_auth(&self.secrets["kiln-tokens/viewer"])
                .send()
                .await;
            let pool: Value = serde_json::from_str(&answer.unwrap().text().await.unwrap()).unwrap();
            pool[text(&trigger["valueLocation"])] == workers
        })
        .await;
    }
}

#[tokio::test]
async fn the_rendered_containers_run_jobs_scale_up_and_drain() {
    let (sandbox, minio, authority) = (
        Sandbox::new().await,
        Minio::start().await,
        Authority::named("farm"),
    );
    let _postgres = sandbox.start_postgres().await;
    authority.issue(
        "127.0.0.1",
        &["tls.crt", "tls.key"].map(|name| sandbox.path(name)),
    );
    let flags = format!(
        "--set store.endpoint={},coordinator.shutdownDelaySeconds=1,poolDefaults.graceSeconds=3600,poolDefaults.settings.slots=2",
        minio.endpoint
    );
    let trusted = Certificate::from_pem(authority.pem().as_bytes()).unwrap();
    let node = Node {
        objects: render(&sandbox, &flags).await,
        secrets: HashMap::from([
            (
                "kiln-database/url",
                Farm::database_flag(&sandbox)
                    .split_once(' ')
                    .unwrap()
                    .1
                    .into(),
            ),
            ("kiln-s3/access-key", Minio::ACCESS_KEY.into()),
            ("kiln-s3/secret-key", Minio::SECRET_KEY.into()),
            ("kiln-tls/ca.crt", authority.pem()),
            ("kiln-tls/tls.crt", sandbox.read("tls.crt")),
            ("kiln-tls/tls.key", sandbox.read("tls.key")),
            ("kiln-tokens/admin", "a".repeat(32)),
            ("kiln-tokens/worker", "w".repeat(32) + "\n"),
            ("kiln-tokens/viewer", "v".repeat(32)),
        ]),
        service_port: free_port(),
        pods: Cell::new(0),
        prober: reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([trusted])
            .build()
            .unwrap(),
        sandbox,
    };
    let job = async |name| node.start("Job", name, 0).process.finish().await.ok();
    job("migration").await;
    let coordinator = node.deploy("coordinator", node.service_port).await;
    job("default-").await;
    let connector =
        Connector::default().with_ca_cert(&node.sandbox.write("ca.crt", authority.pem()));
    let url = format!("https://127.0.0.1:{}", node.service_port);
    let client = connector
        .unwrap()
        .connect(&url, &"a".repeat(32))
        .await
        .unwrap();

    node.until_keda_wants(0).await;
    let long = client.submit_all(vec![endless(); 3]).await.unwrap();
    node.until_keda_wants(2).await;
    let first = node.deploy("pool-default", free_port()).await;
    node.sandbox.until_sleeping(2).await;
    let _second = node.deploy("pool-default", free_port()).await;
    node.sandbox.until_sleeping(3).await;

    // An upgrade: the migration runs again beside the old coordinator, and a new one takes over.
    job("migration").await;
    coordinator.process.signal(Signal::TERM);
    coordinator.process.finish().await.ok();
    let _coordinator = node.deploy("coordinator", node.service_port).await;
    first.process.signal(Signal::TERM);
    node.until_probe(&first, "readinessProbe", 503).await;
    first.process.signal(Signal::TERM);
    first.process.finish().await.ok();
    let mut handed_back = 0;
    for submission in long {
        let outcomes = outcomes(
            &client
                .cancel(submission.job_id.parse().unwrap())
                .await
                .unwrap(),
        );
        assert!(!outcomes.contains(&AttemptOutcome::Failed), "{outcomes:?}");
        handed_back += usize::from(outcomes.contains(&AttemptOutcome::Released));
    }
    assert!(handed_back >= 2);

    let _features = node.deploy("pool-features", free_port()).await;
    let labels = [("generation", "5"), ("dataset/papers", "present")]
        .map(|(key, value)| (key.into(), value.into()));
    let requirements = Some(Requirements {
        labels: labels.into(),
        tools: vec!["sort".into()],
        ..Requirements::default()
    });
    let request = JobRequest {
        requirements,
        ..noop(|spec| spec.output = "through the bucket".into())
    };
    let ended = client
        .wait(client.submit(request).await.unwrap())
        .await
        .unwrap();
    client
        .download_result(&ended, &node.sandbox.path("out"))
        .await
        .unwrap();
    assert_eq!(node.sandbox.read("out/output.txt"), "through the bucket");
    node.until_keda_wants(0).await;
}

#[tokio::test]
async fn a_token_given_to_migrate_is_checked() {
    let farm = Farm::start().await;
    let (migrate, secret) = (
        format!("migrate {}", Farm::database_flag(&farm)),
        "s".repeat(32),
    );
    farm.run(&format!("{migrate} --admin-token short"))
        .await
        .fails(2, &["admin_token", "32 or more"]);
    let twice = format!("{migrate} --admin-token {secret} --worker-token {secret}");
    farm.run(&twice)
        .await
        .fails(2, &["admin_token", "the role worker"]);
    let tokens = farm.client.tokens().await.unwrap();
    let adopted = tokens
        .iter()
        .find(|token| token.role() == Role::Worker)
        .unwrap();
    farm.client
        .revoke_token(adopted.id.parse().unwrap())
        .await
        .unwrap();
    farm.run(&format!("{migrate} --worker-token {secret}"))
        .await
        .fails(2, &["revoked"]);
}
