//! Reading a `postgres://` URL. Errors never repeat its values, which may hold a password.

use std::collections::HashMap;
use std::env;

use kiln_proto::{Invalid, is_local_host};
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

pub(crate) fn parse(text: &str) -> Result<PgConnectOptions, Invalid> {
    let malformed = || invalid("must look like postgres://USER:PASSWORD@HOST/NAME");
    let url = Url::parse(text).map_err(|_| malformed())?;
    if !matches!(url.scheme(), "postgres" | "postgresql") {
        return Err(malformed());
    }
    let parameters: HashMap<_, _> = url.query_pairs().collect();
    for (key, value) in &parameters {
        let problem = match &**key {
            "sslrootcert" | "sslcert" | "sslkey" => match std::fs::File::open(&**value) {
                Ok(_) => continue,
                Err(error) => format!("names an {key} that cannot be read: {error}"),
            },
            known if PARAMETERS.contains(&known) => continue,
            _ => format!(
                "has the unknown parameter {key:?}; the known ones are {}",
                PARAMETERS.join(", ")
            ),
        };
        return Err(invalid(problem));
    }
    // As in libpq, a variable stands in for a parameter that is left out.
    let setting = |name: &str| {
        let given = parameters.get(name).map(ToString::to_string);
        given.or_else(|| env::var(format!("PG{}", name.to_uppercase())).ok())
    };
    let chosen = setting("sslmode").map(|mode| mode.parse()).transpose();
    let chosen = chosen.map_err(|_| {
        invalid(
            "has an sslmode, or PGSSLMODE, that is not disable, allow, prefer, require, verify-ca \
             or verify-full",
        )
    })?;
    let options = PgConnectOptions::from_url(&url).map_err(|_| malformed())?;
    let is_socket = options.get_socket().is_some() || options.get_host().starts_with('/');
    let is_loopback = is_local_host(options.get_host())
        && setting("hostaddr").is_none_or(|address| is_local_host(&address));
    // Whoever names an authority wants it used, and sqlx would not with the weaker modes.
    let mode = match (chosen, setting("sslrootcert").is_some()) {
        (None, _) if is_socket => PgSslMode::Disable,
        (None, false) if is_loopback => PgSslMode::Prefer,
        (None, _) => PgSslMode::VerifyFull,
        (Some(PgSslMode::Require), true) => PgSslMode::VerifyCa,
        (Some(PgSslMode::Allow | PgSslMode::Prefer), true) => {
            return Err(invalid(
                "has an sslrootcert, which its sslmode would not check; use sslmode=verify-full",
            ));
        }
        (Some(mode), _) => mode,
    };
    Ok(options.ssl_mode(mode))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_on_another_machine_is_verified_unless_the_url_says_otherwise() {
        for (place, mode) in [
            ("db.example/kiln", "VerifyFull"),
            ("192.0.2.1/kiln", "VerifyFull"),
            ("localhost/kiln?host=db.example", "VerifyFull"),
            ("localhost/kiln?hostaddr=192.0.2.1", "VerifyFull"),
            ("db.example/kiln?sslmode=disable", "Disable"),
            ("db.example/kiln?sslmode=require", "Require"),
            ("localhost/kiln", "Prefer"),
            ("[::1]/kiln", "Prefer"),
            ("db.example/kiln?host=/run/postgresql", "Disable"),
        ] {
            let options = parse(&format!("postgres://kiln:secret@{place}")).unwrap();
            assert_eq!(format!("{:?}", options.get_ssl_mode()), mode, "{place}");
        }
    }
}
