//! A real MinIO on loopback, with one bucket.

use std::fs;
use std::process::Command;

use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer, AwsCredential};
use object_store::client::{HttpConnector, HttpRequest, ReqwestConnector};
use object_store::{Certificate, ClientOptions, ObjectStore};
use tempfile::TempDir;

use super::{Authority, Process, free_port, install_crypto, installed, until};

/// Fields drop in order: the process first, and its folder last.
pub(crate) struct Minio {
    /// Drop it to kill the server, and call [`Minio::restart`] to bring it back.
    pub process: Option<Process>,
    pub endpoint: String,
    options: ClientOptions,
    folder: TempDir,
}

impl Minio {
    pub(crate) const ACCESS_KEY: &str = "kiln-test";
    pub(crate) const SECRET_KEY: &str = "kiln-test-secret";

    pub(crate) async fn start() -> Self {
        Self::launch(None).await
    }

    pub(crate) async fn with_tls(authority: &Authority) -> Self {
        Self::launch(Some(authority)).await
    }

    async fn launch(authority: Option<&Authority>) -> Self {
        install_crypto();
        let folder = TempDir::with_prefix("kiln-minio-").unwrap();
        let mut options = ClientOptions::new()
            .with_allow_http(true)
            .with_no_system_certificates(true);
        if let Some(authority) = authority {
            let files =
                ["public.crt", "private.key"].map(|name| folder.path().join("certs").join(name));
            authority.issue("127.0.0.1", &files);
            options = options
                .with_root_certificate(Certificate::from_pem(authority.pem().as_bytes()).unwrap());
        }
        let scheme = if authority.is_some() { "https" } else { "http" };
        let endpoint = format!("{scheme}://127.0.0.1:{}", free_port());
        fs::create_dir_all(folder.path().join("data")).unwrap();
        let mut this = Self {
            process: None,
            endpoint,
            options,
            folder,
        };
        this.restart().await;
        this
    }

    /// Kills the server if it runs, and starts another with its address and data.
    pub(crate) async fn restart(&mut self) {
        self.process = None;
        let mut command = Command::new(installed("minio"));
        command
            .args([
                "server",
                "--certs-dir",
                "certs",
                "--address",
                self.address(),
                "data",
            ])
            .current_dir(&self.folder)
            .env_clear()
            .env("HOME", self.folder.path())
            .envs([
                ("MINIO_ROOT_USER", Self::ACCESS_KEY),
                ("MINIO_ROOT_PASSWORD", Self::SECRET_KEY),
                ("MINIO_UPDATE", "off"),
                ("MINIO_CALLHOME_ENABLE", "off"),
                ("MINIO_BROWSER", "off"),
            ]);
        self.process
            .insert(Process::spawn(&mut command))
            .says("API: ")
            .await;
        let make_bucket =
            async || matches!(self.call("PUT", "/kiln", "").await, Some((200 | 409, _)));
        until("MinIO has the bucket", make_bucket).await;
    }

    pub(crate) fn address(&self) -> &str {
        self.endpoint.split_once("://").unwrap().1
    }

    /// What makes `kiln server` use this store.
    pub(crate) fn flags(&self) -> String {
        format!(
            "--store s3://kiln/a/farm --s3-endpoint {} --s3-access-key {} --s3-secret-key {}",
            self.endpoint,
            Self::ACCESS_KEY,
            Self::SECRET_KEY
        )
    }

    /// A signed request's status and answer, if there is one.
    pub(crate) async fn call(&self, method: &str, path: &str, body: &str) -> Option<(u16, String)> {
        let mut request = HttpRequest::new(body.to_owned().into());
        *request.method_mut() = method.parse().unwrap();
        *request.uri_mut() = format!("{}{path}", self.endpoint).parse().unwrap();
        let credential = AwsCredential {
            key_id: Self::ACCESS_KEY.into(),
            secret_key: Self::SECRET_KEY.into(),
            token: None,
        };
        AwsAuthorizer::new(&credential, "s3", "us-east-1")
            .try_authorize(&mut request, None)
            .unwrap();
        let http = ReqwestConnector::default().connect(&self.options).unwrap();
        let (head, body) = http.execute(request).await.ok()?.into_parts();
        let text = String::from_utf8_lossy(&body.bytes().await.ok()?).into_owned();
        Some((head.status.as_u16(), text))
    }

    pub(crate) fn bucket(&self) -> AmazonS3 {
        AmazonS3Builder::new()
            .with_bucket_name("kiln")
            .with_endpoint(&self.endpoint)
            .with_access_key_id(Self::ACCESS_KEY)
            .with_secret_access_key(Self::SECRET_KEY)
            .with_client_options(self.options.clone())
            .build()
            .unwrap()
    }

    /// The objects that hold blobs, or parts of uploads that have been joined.
    pub(crate) async fn objects(&self) -> Vec<object_store::path::Path> {
        let listing = self.bucket().list(Some(&"a/farm/sha256".into()));
        listing
            .map_ok(|object| object.location)
            .try_collect()
            .await
            .unwrap()
    }

    /// How many uploads in parts have been neither finished nor aborted.
    pub(crate) async fn open_uploads(&self) -> usize {
        let (status, listing) = self.call("GET", "/kiln?uploads=", "").await.unwrap();
        assert_eq!(status, 200, "{listing}");
        listing.matches("<Upload>").count()
    }
}
