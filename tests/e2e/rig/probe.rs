//! Asking a process about its health, as a supervisor does.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::until;

/// Waits until `GET path` at `url` gives this status, and a body that holds `part`.
pub(crate) async fn until_probe(url: &str, path: &str, status: u16, part: &str) {
    until(&format!("{path} gives {status} and {part:?}"), async || {
        let mut stream = TcpStream::connect(url.trim_start_matches("http://"))
            .await
            .unwrap();
        let request = format!("GET {path} HTTP/1.1\r\nhost: kiln\r\nconnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        head.starts_with(&format!("HTTP/1.1 {status} ")) && body.contains(part)
    })
    .await;
}
