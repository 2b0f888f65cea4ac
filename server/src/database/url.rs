//! Reading a `postgres://` URL. Errors never repeat its values, which may hold a password.

use std::collections::HashMap;

use kiln_proto::Invalid;
use object_store::signer::Url;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

/// sqlx would ignore any other, so a misspelt `sslmode` would quietly turn verification off.
const PARAMETERS: [&str; 12] = [
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

fn invalid(problem: impl Into<String>) -> Invalid {
    Invalid::new("database_url", problem)
}

pub fn parse(text: &str) -> Result<PgConnectOptions, Invalid> {
    let malformed = || invalid("must look like postgres://USER:PASSWORD@HOST/NAME");
    let url = Url::parse(text).map_err(|_| malformed())?;
    if !matches!(url.scheme(), "postgres" | "postgresql") {
        return Err(malformed());
    }
    let parameters: HashMap<_, _> = url.query_pairs().collect();
    for (key, value) in &parameters {
        let problem = match &**key {
            "sslmode" if value.parse::<PgSslMode>().is_err() => {
                "has an sslmode that is not disable, allow, prefer, require, verify-ca or verify-full".into()
            }
            "sslrootcert" | "sslcert" | "sslkey" => match std::fs::File::open(&**value) {
                Ok(_) => continue,
                Err(error) => format!("names an {key} that cannot be read: {error}"),
            },
            known if PARAMETERS.contains(&known) => continue,
            _ => format!("has the unknown parameter {key:?}; the known ones are {}", PARAMETERS.join(", ")),
        };
        return Err(invalid(problem));
    }
    let options = PgConnectOptions::from_url(&url).map_err(|_| malformed())?;
    // Whoever names an authority wants it used, and sqlx would not with these modes.
    let mode = match (
        parameters.contains_key("sslrootcert"),
        options.get_ssl_mode(),
    ) {
        (true, PgSslMode::Require) => PgSslMode::VerifyCa,
        (true, PgSslMode::Prefer) if !parameters.contains_key("sslmode") => PgSslMode::VerifyFull,
        (_, mode) => mode,
    };
    Ok(options.ssl_mode(mode))
}
