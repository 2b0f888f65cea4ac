//! nginx, which ends TLS and hands each request to the next of several coordinators.

use std::net::TcpStream;

use super::{Authority, Process, Sandbox, installed, until};

pub(crate) struct Nginx {
    _process: Process,
}

impl Nginx {
    /// Its log `proxy.log` has each request's coordinator, status and path.
    pub(crate) async fn start(
        sandbox: &Sandbox,
        authority: &Authority,
        port: u16,
        urls: &[String],
    ) -> Self {
        authority.issue(
            "127.0.0.1",
            &["proxy.crt", "proxy.key"].map(|name| sandbox.path(name)),
        );
        let servers = urls
            .iter()
            .map(|url| format!("server {};", url.trim_start_matches("http://")));
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders
            .map(|name| format!("{name}_temp_path nginx;"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                {folders}
                log_format short '$upstream_addr $status $uri';
                access_log proxy.log short;
                upstream pages {{ {0} }}
                upstream calls {{ {0} }}
                server {{
                    listen 127.0.0.1:{port} ssl http2;
                    ssl_certificate proxy.crt;
                    ssl_certificate_key proxy.key;
                    client_max_body_size 0;
                    location ~ ^/(kiln|grpc)\\. {{ grpc_pass grpc://calls; }}
                    location / {{ proxy_pass http://pages; proxy_set_header Host $http_host; }}
                }}
            }}",
            String::from_iter(servers)
        );
        sandbox.write("nginx.conf", config);
        let flags = format!("-e stderr -c nginx.conf -p {}", sandbox.path("").display());
        let process = Process::spawn(&mut sandbox.launch(&installed("nginx"), &flags));
        until("nginx listens", async || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        })
        .await;
        Self { _process: process }
    }
}
