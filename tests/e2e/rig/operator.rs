//! What an operator can do to a farm behind its API: its database, its store and its HTTP routes.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;

use kiln_client::{Client, LocalBlob};
use kiln_proto::BlobRef;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{Farm, Process};

impl Farm {
    pub(crate) async fn database_session(&self) -> PgConnection {
        let flag = Self::database_flag(self);
        PgConnection::connect(flag.split_once(' ').unwrap().1)
            .await
            .unwrap()
    }

    /// Returns how many rows the statements read or changed.
    pub(crate) async fn execute_sql(&self, statements: &str) -> u64 {
        let query = sqlx::raw_sql(AssertSqlSafe(statements));
        query
            .execute(&mut self.database_session().await)
            .await
            .unwrap()
            .rows_affected()
    }

    /// A further `kiln server` on this farm's database, which may fail to start.
    pub(crate) fn spawn_server(&self, flags: &str) -> Process {
        let database = Self::database_flag(self);
        self.spawn(&format!("server --listen 127.0.0.1:0 {database} {flags}"))
    }

    /// A new token with this role.
    pub(crate) async fn client_with_role(&self, role: &str) -> Client {
        Client::lazy(self.client.address(), &self.token_with_role(role).await).unwrap()
    }

    /// A file whose content differs for each name and size, and from one part to the next.
    pub(crate) fn sample(&self, name: &str, size: usize) -> LocalBlob {
        let block = format!("{name:-<4099}").into_bytes();
        let mut content = block.repeat(size.div_ceil(block.len()));
        content.truncate(size);
        LocalBlob::read(&self.write(name, content)).unwrap()
    }

    /// The files in a folder store whose names start with this blob's digest.
    pub(crate) fn stored_files(&self, blob: BlobRef) -> Vec<PathBuf> {
        let hex = blob.digest.to_string();
        let folder = fs::read_dir(self.path("home/store/sha256").join(&hex[..2]));
        let files = folder.into_iter().flatten().flatten();
        let ours = files.filter(|file| file.file_name().to_string_lossy().starts_with(&hex));
        ours.map(|file| file.path()).collect()
    }

    /// The whole answer to a request without a token.
    pub(crate) fn http_get(&self, path: &str) -> String {
        let mut socket =
            TcpStream::connect(self.client.address().trim_start_matches("http://")).unwrap();
        write!(
            socket,
            "GET {path} HTTP/1.1\r\nHost: kiln\r\nConnection: close\r\n\r\n"
        )
        .unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        response
    }
}

/// Uploads a file, and checks that it comes back the same.
pub(crate) async fn round_trip(client: &Client, file: &LocalBlob) {
    let back = file.path.with_extension("back");
    client.upload(std::slice::from_ref(file)).await.unwrap();
    client.download(file.blob, &back).await.unwrap();
    assert!(fs::read(back).unwrap() == fs::read(&file.path).unwrap());
}
