//! The REST API. One table of operations gives both its routes and its OpenAPI document, and its
//! JSON is that of the gRPC messages, so a new job kind needs no change here.

mod benchmarks;
mod blobs;
mod events;
mod fleet;
mod jobs;
pub(crate) mod json;
mod operation;
mod schema;

use axum::body::Bytes;
use axum::http::header;
use axum::routing::get;
use serde_json::{Map, Value, json};

use crate::Result;
use crate::web::Routes;

const BASE: &str = "/api/v1";

pub(crate) fn routes() -> Result<Routes> {
    let (mut routes, mut schemas) = (Routes::new(), schema::Schemas::default());
    let mut paths = Value::Object(Map::new());
    let operations = [
        jobs::operations(),
        blobs::operations(),
        fleet::operations(),
        benchmarks::operations(),
    ];
    for operation in operations.into_iter().flatten() {
        let path = format!("{BASE}{}", operation.path);
        let method = operation.method.as_str().to_lowercase();
        paths[path.replace("{*", "{")][method] = operation.describe(&mut schemas)?;
        routes = routes.route(&path, operation.into_router());
    }
    let document = json!({
        "openapi": "3.1.0",
        "info": { "title": "Kiln", "version": kiln_proto::version::CURRENT },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas.finish(),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    });
    let document = Bytes::from(document.to_string());
    let serve = async move || ([(header::CONTENT_TYPE, json::MEDIA_TYPE)], document);
    Ok(routes.route(&format!("{BASE}/openapi.json"), get(serve)))
}
