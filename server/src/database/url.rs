//! Reading a `postgres://` URL. Errors never repeat its values, which may hold a password.

use std::collections::BTreeMap;
use std::env;
use std::time::Duration;

use kiln_proto::{Invalid, is_local_host};
use object_store::signer::Url;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use super::servers::Servers;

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
/// Those of libpq's that Kiln attends to itself, with their variables.
const OWN_PARAMETERS: [(&str, &str); 3] = [
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];
/// As an `sslrootcert`, this means the system's authorities.
const SYSTEM: &str = "system";
/// What a `connect_timeout` of 0 comes to.
const NO_LIMIT: Duration = Duration::from_secs(24 * 60 * 60);

type Parameters = BTreeMap<String, String>;

fn invalid(problem: impl Into<String>) -> Invalid {
    Invalid::new("database_url", problem)
}

fn malformed() -> Invalid {
    invalid("must look like postgres://USER:PASSWORD@HOST/NAME")
}

pub(crate) fn parse(text: &str) -> Result<Servers, Invalid> {
    let urls = of_each_host(text).ok_or_else(malformed)?;
    let mut parameters: Parameters = urls[0].query_pairs().into_owned().collect();
    // As in libpq, a variable stands in for a parameter that is left out.
    let [binding, timeout, target] = OWN_PARAMETERS.map(|(name, variable)| {
        let value = parameters.remove(name).or_else(|| env::var(variable).ok());
        value.filter(|value| !value.is_empty())
    });
    check(&parameters)?;
    // sqlx would take 5432 in its place.
    if env::var("PGPORT").is_ok_and(|port| !port.is_empty() && port.parse::<u16>().is_err()) {
        return Err(invalid(
            "cannot be used with a PGPORT that is not one port; unset that",
        ));
    }
    if !matches!(binding.as_deref(), None | Some("disable" | "prefer")) {
        return Err(invalid(
            "has a channel_binding, or PGCHANNELBINDING, that Kiln's driver cannot give; remove it and \
             set sslmode=verify-full, which keeps out a server in the middle by its certificate",
        ));
    }
    if !matches!(
        target.as_deref(),
        None | Some("any" | "primary" | "read-write")
    ) {
        return Err(invalid(
            "has a target_session_attrs, or PGTARGETSESSIONATTRS, other than any, primary and \
             read-write; remove it, since Kiln needs the primary",
        ));
    }
    let timeout = timeout.map(|seconds| match seconds.trim().parse::<i32>() {
        Ok(seconds @ 1..) => Ok(Duration::from_secs(seconds.unsigned_abs().into())),
        Ok(_) => Ok(NO_LIMIT),
        Err(_) => Err(invalid(
            "has a connect_timeout, or PGCONNECT_TIMEOUT, that is not a whole number of seconds",
        )),
    });
    let mut hosts = Vec::new();
    for parameters in of_each_listed_host(&parameters)? {
        for url in &urls {
            hosts.push(options(url.clone(), &parameters)?);
        }
    }
    Ok(Servers::new(hosts, timeout.transpose()?))
}

/// For `postgres://USER@A:1,B:2/NAME`, which no parser of URLs takes whole.
fn of_each_host(text: &str) -> Option<Vec<Url>> {
    let (scheme, rest) = text.trim().split_once("://")?;
    let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let url = |host| Url::parse(&format!("{scheme}://{user}{host}{rest}")).ok();
    let is_postgres = |url: &Url| matches!(url.scheme(), "postgres" | "postgresql");
    hosts
        .split(',')
        .map(|host| url(host).filter(is_postgres))
        .collect()
}

/// For `?host=A,B&port=1,2`.
fn of_each_listed_host(parameters: &Parameters) -> Result<Vec<Parameters>, Invalid> {
    let count = parameters
        .get("host")
        .map_or(1, |hosts| hosts.split(',').count());
    let mut each = vec![parameters.clone(); count];
    for key in ["host", "hostaddr", "port"] {
        let values = Vec::from_iter(parameters.get(key).iter().flat_map(|list| list.split(',')));
        if values.len() > 1 && values.len() != count {
            return Err(invalid(format!(
                "must have one {key}, or one for each host"
            )));
        }
        for (parameters, value) in each.iter_mut().zip(values) {
            parameters.insert(key.to_owned(), value.to_owned());
        }
    }
    Ok(each)
}

fn check(parameters: &Parameters) -> Result<(), Invalid> {
    for (key, value) in parameters {
        let problem = match &**key {
            "sslrootcert" if value == SYSTEM => continue,
            "sslrootcert" | "sslcert" | "sslkey" => match std::fs::File::open(value) {
                Ok(_) => continue,
                Err(error) => format!("names an {key} that cannot be read: {error}"),
            },
            known if PARAMETERS.contains(&known) => continue,
            _ => format!(
                "has the unknown parameter {key:?}; remove or correct it. The known ones are {}, {}",
                PARAMETERS.join(", "),
                OWN_PARAMETERS.map(|(name, _)| name).join(", ")
            ),
        };
        return Err(invalid(problem));
    }
    Ok(())
}

fn options(mut url: Url, parameters: &Parameters) -> Result<PgConnectOptions, Invalid> {
    url.query_pairs_mut().clear().extend_pairs(parameters);
    let setting = |name: &str| {
        let given = parameters.get(name).cloned();
        given.or_else(|| env::var(format!("PG{}", name.to_uppercase())).ok())
    };
    let chosen = setting("sslmode").map(|mode| mode.parse()).transpose();
    let chosen = chosen.map_err(|_| {
        invalid(
            "has an sslmode, or PGSSLMODE, that is not disable, allow, prefer, require, verify-ca \
             or verify-full",
        )
    })?;
    let mut options = PgConnectOptions::from_url(&url).map_err(|_| malformed())?;
    if setting("sslrootcert").is_some_and(|file| file == SYSTEM) {
        if !matches!(chosen, None | Some(PgSslMode::VerifyFull)) {
            return Err(invalid(
                "has sslrootcert=system, with which any weaker sslmode would accept anyone's certificate; use sslmode=verify-full",
            ));
        }
        // sqlx always trusts the system's authorities, and would take the word for a file's name.
        options = options.ssl_root_cert_from_pem(Vec::new());
    }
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
            let servers = parse(&format!("postgres://kiln:secret@{place}")).unwrap();
            let chosen = servers.hosts[0].get_ssl_mode();
            assert_eq!(format!("{chosen:?}"), mode, "{place}");
        }
    }

    #[test]
    fn several_hosts_are_named_in_either_of_libpq_s_ways() {
        for place in [
            "u:a,b@db.example:1,localhost:2/kiln?target_session_attrs=read-write",
            "u:a,b@x/kiln?host=db.example,localhost&port=1,2",
        ] {
            let hosts = parse(&format!("postgresql://{place}")).unwrap().hosts;
            let describe = |it: &PgConnectOptions| {
                format!(
                    "{}:{} {:?}",
                    it.get_host(),
                    it.get_port(),
                    it.get_ssl_mode()
                )
            };
            let described = Vec::from_iter(hosts.iter().map(describe));
            assert_eq!(described, ["db.example:1 VerifyFull", "localhost:2 Prefer"]);
        }
    }

    #[test]
    fn each_parameter_of_a_hosted_url_is_honoured_or_named() {
        let parse = |query| parse(&format!("postgres://kiln:secret@localhost/kiln?{query}"));
        let query =
            "connect_timeout=3&channel_binding=prefer&sslrootcert=system&application_name=a%20b";
        let servers = parse(query).unwrap();
        assert_eq!(servers.connect_timeout, Duration::from_secs(3));
        assert_eq!(servers.hosts[0].get_application_name(), Some("a b"));
        assert!(matches!(
            servers.hosts[0].get_ssl_mode(),
            PgSslMode::VerifyFull
        ));
        for (query, advice) in [
            (
                "channel_binding=require",
                "remove it and set sslmode=verify-full",
            ),
            (
                "sslrootcert=system&sslmode=require",
                "use sslmode=verify-full",
            ),
            ("connect_timeout=3s", "whole number of seconds"),
            ("target_session_attrs=standby", "needs the primary"),
            ("host=a,b,c&port=1,2", "one port"),
            ("pgbouncer=true", "\"pgbouncer\"; remove"),
        ] {
            let message = parse(query).err().unwrap().to_string();
            assert!(
                message.contains(advice) && !message.contains("secret"),
                "{message}"
            );
        }
    }
}
