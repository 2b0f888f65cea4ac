//! One route of the REST API, with what the OpenAPI document says of it.

use std::sync::Arc;

use axum::extract::Request;
use axum::handler::Handler;
use axum::http::Method;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use axum::routing::{self, MethodRouter};
use kiln_proto::Invalid;
use prost::Name;
use serde_json::{Value, json};

use super::json::{self, MEDIA_TYPE};
use super::schema::Schemas;
use crate::Result;
use crate::access::web_rule;
use crate::services::Services;
use crate::web::Problem;

const ERRORS: [(u16, &str); 6] = [
    (400, "The request is malformed."),
    (401, "The token is missing or not valid."),
    (403, "The token's role may not do this."),
    (404, "There is no such thing."),
    (409, "The request does not suit the state of things."),
    (503, "The coordinator cannot serve this now; try again."),
];

#[derive(Clone)]
pub(crate) enum Content {
    None,
    /// By its full name.
    Message(String),
    Bytes,
    Events,
    Markdown,
}

pub(crate) fn message<M: Name>() -> Content {
    Content::Message(M::full_name())
}

pub(crate) struct Operation {
    pub method: Method,
    pub path: &'static str,
    id: &'static str,
    summary: &'static str,
    parameters: Vec<Value>,
    takes: Content,
    gives: Vec<(u16, &'static str, Content)>,
    errors: Vec<(u16, &'static str)>,
    router: MethodRouter<Arc<Services>>,
}

impl Operation {
    pub(crate) fn get<T: 'static>(
        path: &'static str,
        handler: impl Handler<T, Arc<Services>>,
    ) -> Self {
        Self::new(Method::GET, path, routing::get(handler))
    }

    pub(crate) fn post<T: 'static>(
        path: &'static str,
        handler: impl Handler<T, Arc<Services>>,
    ) -> Self {
        Self::new(Method::POST, path, routing::post(handler))
    }

    fn new(method: Method, path: &'static str, router: MethodRouter<Arc<Services>>) -> Self {
        let names = path.split('/').filter_map(|part| part.strip_suffix('}'));
        let parameter = |name: &str| {
            let name = name.trim_start_matches(['{', '*']);
            let schema = match name {
                "id" => json!({ "type": "string", "format": "uuid" }),
                "sha256" => json!({ "type": "string", "pattern": "^[0-9a-fA-F]{64}$" }),
                _ => json!({ "type": "string" }),
            };
            json!({ "in": "path", "name": name, "required": true, "schema": schema })
        };
        let operation = Self {
            method,
            path,
            id: "",
            summary: "",
            parameters: names.map(parameter).collect(),
            takes: Content::None,
            gives: Vec::new(),
            errors: ERRORS.to_vec(),
            router,
        };
        operation.text_query(
            "project",
            "Confines the call to this project, as the header `kiln-project` does.",
        )
    }

    pub(crate) fn named(self, id: &'static str, summary: &'static str) -> Self {
        Self {
            id,
            summary,
            ..self
        }
    }

    pub(crate) fn query(mut self, name: &str, schema: Value, about: &str) -> Self {
        let parameter =
            json!({ "in": "query", "name": name, "description": about, "schema": schema });
        self.parameters.push(parameter);
        self
    }

    pub(crate) fn text_query(self, name: &str, about: &str) -> Self {
        self.query(name, json!({ "type": "string" }), about)
    }

    pub(crate) fn count_query(self, name: &str, about: &str) -> Self {
        self.query(
            name,
            json!({ "type": "integer", "minimum": 0, "maximum": 1000 }),
            about,
        )
    }

    pub(crate) fn takes(self, takes: Content) -> Self {
        let operation = Self { takes, ..self };
        operation.fails(413, "The body is too large.")
    }

    pub(crate) fn gives(mut self, status: u16, about: &'static str, content: Content) -> Self {
        self.gives.push((status, about, content));
        self
    }

    pub(crate) fn fails(mut self, status: u16, about: &'static str) -> Self {
        self.errors.push((status, about));
        self
    }

    pub(crate) fn describe(&self, schemas: &mut Schemas) -> Result<Value> {
        let mut content = |content: &Content| {
            Result::<_>::Ok(match content {
                Content::None => json!({}),
                Content::Message(name) => {
                    json!({ MEDIA_TYPE: { "schema": schemas.refer(&json::descriptor(name)?) } })
                }
                Content::Events => {
                    let text = json!({ "type": "string" });
                    let name = json!({ "enum": ["log", "job", "problem"] });
                    let event = json!({ "type": "object", "properties": { "event": name, "id": text, "data": text } });
                    json!({ "text/event-stream": { "schema": event } })
                }
                Content::Markdown => json!({ "text/markdown": { "schema": { "type": "string" } } }),
                Content::Bytes => {
                    json!({ "application/octet-stream": { "schema": { "type": "string", "format": "binary" } } })
                }
            })
        };
        let roles = web_rule(&self.method, self.path).describe();
        let mut described = json!({
            "operationId": self.id,
            "summary": self.summary,
            "description": format!("Roles: {roles}."),
            "parameters": self.parameters,
        });
        if !matches!(self.takes, Content::None) {
            // An empty file has no body.
            let required = !matches!(self.takes, Content::Bytes);
            described["requestBody"] =
                json!({ "required": required, "content": content(&self.takes)? });
        }
        for (status, about, gives) in &self.gives {
            described["responses"][status.to_string()] =
                json!({ "description": about, "content": content(gives)? });
        }
        let problem = json!({ "application/problem+json": { "schema": Schemas::problem() } });
        for (status, about) in &self.errors {
            described["responses"][status.to_string()] =
                json!({ "description": about, "content": problem });
        }
        Ok(described)
    }

    /// It refuses a parameter that it does not know, since a misspelt filter would match every job,
    /// and a switch without a value, which would count as not given.
    pub(crate) fn into_router(self) -> MethodRouter<Arc<Services>> {
        let in_query = self.parameters.iter().filter(|one| one["in"] == "query");
        let names = |switches_only: bool| -> Arc<[String]> {
            (in_query.clone())
                .filter(|one| !switches_only || one["schema"]["type"] == "boolean")
                .filter_map(|one| Some(one["name"].as_str()?.into()))
                .collect()
        };
        let (known, switches) = (names(false), names(true));
        self.router
            .route_layer(from_fn(move |request: Request, next: Next| {
                let query = request.uri().query().unwrap_or_default();
                let checked =
                    form_urlencoded::parse(query.as_bytes()).try_for_each(|(name, value)| {
                        check_parameter(&name, &value, &known, &switches)
                    });
                async move {
                    match checked {
                        Err(invalid) => Problem::from(invalid).into_response(),
                        Ok(()) => next.run(request).await,
                    }
                }
            }))
    }
}

fn check_parameter(
    name: &str,
    value: &str,
    known: &[String],
    switches: &[String],
) -> Result<(), Invalid> {
    let problem = if !known.iter().any(|known| known == name) {
        let advice = json::nearest(name, known.iter().map(String::as_str));
        format!("is not a parameter of this route{advice}")
    } else if value.is_empty() && switches.iter().any(|switch| switch == name) {
        format!("needs a value; write {name}=true")
    } else {
        return Ok(());
    };
    Err(Invalid::new(
        format!("{:?}", format!("{name:.60}")),
        problem,
    ))
}
