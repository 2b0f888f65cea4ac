//! Plain HTTP calls to a farm.

use reqwest::header::HeaderMap;
use reqwest::{Method, redirect};
use serde_json::Value;

use super::{Farm, assert_contains, install_crypto};

#[derive(Clone)]
pub(crate) struct Http {
    client: reqwest::Client,
    url: String,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Farm {
    /// With an admin's token.
    pub(crate) fn http(&self) -> Http {
        self.stranger()
            .with("authorization", format!("Bearer {}", self.token))
    }

    pub(crate) async fn http_with_role(&self, role: &str) -> Http {
        let token = self.token_with_role(role).await;
        self.stranger()
            .with("authorization", format!("Bearer {token}"))
    }

    pub(crate) fn stranger(&self) -> Http {
        install_crypto();
        let client = reqwest::Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none());
        Http {
            client: client.build().unwrap(),
            url: self.client.address().to_owned(),
            headers: Vec::new(),
        }
    }

    /// `role` may be followed by further flags, such as a project.
    pub(crate) async fn token_with_role(&self, role: &str) -> String {
        let created = self.run(&format!("token create --role {role}")).await.ok();
        created.stdout.trim().to_owned()
    }
}

impl Http {
    pub(crate) fn with(&self, name: &'static str, value: impl ToString) -> Self {
        let mut http = self.clone();
        http.headers.push((name, value.to_string()));
        http
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        (self.headers.iter()).fold(request, |request, (name, value)| {
            request.header(*name, value)
        })
    }

    pub(crate) async fn send(&self, method: Method, path: &str, body: impl ToString) -> Reply {
        let response = self
            .request(method, path)
            .body(body.to_string())
            .send()
            .await
            .unwrap();
        Reply {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            text: response.text().await.unwrap(),
        }
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path, "").await
    }

    pub(crate) async fn post(&self, path: &str, body: impl ToString) -> Reply {
        self.send(Method::POST, path, body).await
    }
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub(crate) fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self:#?}");
        serde_json::from_str(&self.text).unwrap()
    }

    /// Asserts that it is a `problem+json` with this status, whose detail holds `part`.
    #[track_caller]
    pub(crate) fn problem(&self, status: u16, part: &str) {
        let problem = self.json(status);
        assert_eq!(self.header("content-type"), "application/problem+json");
        assert_eq!(problem["status"], status);
        assert_contains(problem["detail"].as_str().unwrap(), part);
    }
}
