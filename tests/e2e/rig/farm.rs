//! A farm set up as an operator would: Postgres, `kiln migrate`, a token, and `kiln server`.

use std::ops::{Deref, DerefMut};

use kiln::stack::Postgres;
use kiln_client::Client;
use kiln_proto::JobId;
use kiln_proto::v1::{Job, JobRequest, JobState};

use super::{PATIENCE, Process, Proxy, Sandbox, Upstream, eventually, free_port};

/// Fields drop in order: processes first, and their folder last.
pub(crate) struct Farm {
    pub client: Client,
    pub token: String,
    pub server: Option<Process>,
    pub postgres: Option<Postgres>,
    sandbox: Sandbox,
}

impl Deref for Farm {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl DerefMut for Farm {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

impl Farm {
    pub(crate) async fn start() -> Self {
        Self::with_flags("").await
    }

    pub(crate) async fn with_flags(server_flags: &str) -> Self {
        Self::inside(Sandbox::new().await, server_flags).await
    }

    pub(crate) async fn inside(mut sandbox: Sandbox, server_flags: &str) -> Self {
        let postgres = sandbox.start_postgres().await;
        let database = Self::database_flag(&sandbox);
        sandbox.run(&format!("migrate {database}")).await.ok();
        let created = sandbox
            .run(&format!("token create --role admin {database}"))
            .await
            .ok();
        let token = created.stdout.trim().to_owned();
        let flags = format!("--listen 127.0.0.1:{} {server_flags}", free_port());
        let (server, url) = coordinator(&sandbox, &flags).await;
        let client = Client::connect(&url, &token).await.unwrap();
        sandbox.variables = vec![("KILN_SERVER", url), ("KILN_TOKEN", token.clone())];
        Self {
            client,
            token,
            server: Some(server),
            postgres: Some(postgres),
            sandbox,
        }
    }

    pub(crate) fn database_flag(sandbox: &Sandbox) -> String {
        let socket = sandbox.path("postgres");
        format!(
            "--database-url postgres://kiln:{}@localhost/postgres?host={}",
            sandbox.database_password(),
            socket.display()
        )
    }

    pub(crate) async fn second_coordinator(&self) -> (Process, Client) {
        let (process, url) = coordinator(self, "--listen 127.0.0.1:0").await;
        (process, Client::connect(&url, &self.token).await.unwrap())
    }

    /// Kills the coordinator with SIGKILL, and starts another at its address.
    pub(crate) async fn replace_coordinator(&mut self) {
        self.replace_coordinator_with("").await;
    }

    pub(crate) async fn replace_coordinator_with(&mut self, flags: &str) {
        self.serve_anew(&format!("{} {flags}", Self::database_flag(self)))
            .await;
    }

    /// Replaces the coordinator with one that reaches Postgres through the returned proxy.
    pub(crate) async fn proxy_the_database(&mut self, flags: &str) -> Proxy {
        let (proxy, database) = self.database_proxy().await;
        self.serve_anew(&format!("{database} {flags}")).await;
        proxy
    }

    pub(crate) async fn serve_anew(&mut self, flags: &str) {
        self.server = None;
        let address = self.client.address().trim_start_matches("http://");
        let mut server = self.spawn(&format!("server --listen {address} {flags}"));
        server.says("listening on ").await;
        self.server = Some(server);
    }

    /// A proxy in front of the coordinator.
    pub(crate) async fn proxy(&self) -> Proxy {
        Proxy::to(vec![Upstream::Url(self.client.address().into())]).await
    }

    /// A real worker, once it has joined.
    pub(crate) async fn worker(&self, flags: &str) -> Process {
        let mut worker = self.spawn(&format!("worker {flags}"));
        worker.says("ready for jobs").await;
        worker
    }

    pub(crate) async fn submit(&self, request: JobRequest) -> JobId {
        self.client.submit(request).await.unwrap()
    }

    pub(crate) async fn job(&self, id: JobId) -> Job {
        self.client.job(id).await.unwrap()
    }

    pub(crate) async fn ended(&self, id: JobId) -> Job {
        tokio::time::timeout(PATIENCE, self.client.wait(id))
            .await
            .unwrap()
            .unwrap()
    }

    pub(crate) async fn run_job(&self, request: JobRequest) -> Job {
        self.ended(self.submit(request).await).await
    }

    pub(crate) async fn until_state(&self, id: JobId, state: JobState) -> Job {
        let probe = async || Some(self.job(id).await).filter(|job| job.state() == state);
        eventually(&format!("job {id} is {state}"), probe).await
    }
}

async fn coordinator(sandbox: &Sandbox, flags: &str) -> (Process, String) {
    let mut server = sandbox.spawn(&format!("server {} {flags}", Farm::database_flag(sandbox)));
    let url = server.says("listening on ").await;
    (server, url)
}
