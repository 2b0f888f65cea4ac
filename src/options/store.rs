//! Where a coordinator keeps files.

use std::path::{Path, PathBuf};
use std::{env, fs};

use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use kiln_client::{Error, Result};
use kiln_server::{BucketConfig, Credentials, Location, StoreConfig};

use super::Globals;
use super::ranged::{RangeError, parse_within};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Store")]
pub(crate) struct StoreOptions {
    /// s3://BUCKET/PREFIX, or a folder that all coordinators share [default: KILN_HOME/store]
    #[arg(long, env = "KILN_STORE", value_name = "URL|DIR")]
    store: Option<PathBuf>,
    /// Use this store although it is not the one that holds the farm's files
    #[arg(long)]
    adopt_store: bool,
    /// The S3 service, if it is not AWS
    #[arg(long, env = "KILN_S3_ENDPOINT", value_name = "URL")]
    s3_endpoint: Option<String>,
    /// Where clients and workers reach that service [default: --s3-endpoint]
    #[arg(long, env = "KILN_S3_PUBLIC_ENDPOINT", value_name = "URL")]
    s3_public_endpoint: Option<String>,
    /// The bucket's region [default: AWS_REGION, or us-east-1]
    #[arg(long, env = "KILN_S3_REGION", value_name = "NAME")]
    s3_region: Option<String>,
    /// [default: AWS_ACCESS_KEY_ID]
    #[arg(
        long,
        env = "KILN_S3_ACCESS_KEY",
        value_name = "KEY",
        hide_env_values = true
    )]
    s3_access_key: Option<String>,
    /// [default: AWS_SECRET_ACCESS_KEY]
    #[arg(
        long,
        env = "KILN_S3_SECRET_KEY",
        value_name = "KEY",
        hide_env_values = true
    )]
    s3_secret_key: Option<String>,
    /// For temporary keys [default: AWS_SESSION_TOKEN]
    #[arg(
        long,
        env = "KILN_S3_SESSION_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true
    )]
    s3_session_token: Option<String>,
    /// Use the credentials of the pod, task or machine, which may ask a metadata address
    #[arg(long, env = "KILN_S3_INSTANCE_CREDENTIALS", value_parser = BoolishValueParser::new())]
    s3_instance_credentials: bool,
    /// The authorities to trust for the S3 service, in PEM [default: the system's]
    #[arg(long, env = "KILN_S3_CA_CERT", value_name = "FILE")]
    s3_ca_cert: Option<PathBuf>,
    /// The most that a client sends to the bucket in one request; a larger file is read back
    #[arg(long, env = "KILN_S3_PART_SIZE", value_name = "SIZE", default_value = "256MiB", value_parser = part_size)]
    s3_part_size: ByteSize,
}

fn part_size(text: &str) -> Result<ByteSize, RangeError> {
    let range = ByteSize::mib(5)..=ByteSize::gib(5);
    parse_within::<ByteSize, _>(text, range, "S3 takes parts from 5MiB to 5GiB")
}

fn bad(problem: impl Into<String>) -> Error {
    Error::BadInput(problem.into())
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_name(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    text.chars().all(allowed) && !text.trim_matches('.').is_empty()
}

/// The value is not repeated, since a wrong one may hold a password.
fn endpoint(setting: &str, url: Option<String>) -> Result<Option<String>> {
    let sound = |url: &String| {
        let Ok(uri) = url.parse::<tonic::transport::Uri>() else {
            return false;
        };
        let port_is_sound = uri.port_u16().is_some()
            || uri.authority().map(|authority| authority.as_str()) == uri.host();
        matches!(uri.scheme_str(), Some("http" | "https"))
            && port_is_sound
            && !url.contains(['@', '?', '#'])
    };
    match url.iter().all(sound) {
        true => Ok(url),
        false => Err(bad(format!(
            "{setting} must look like https://HOST:PORT or http://HOST:PORT"
        ))),
    }
}

/// Keys end up in headers, and a secret that was mounted as a file often ends in a newline.
fn key(value: String) -> Result<String> {
    let key = value.trim();
    match key.is_empty() || key.contains(char::is_control) {
        true => Err(bad(
            "an S3 key or token is empty or has a control character; copy it again",
        )),
        false => Ok(key.to_owned()),
    }
}

impl StoreOptions {
    pub(crate) fn config(self, globals: &Globals) -> Result<StoreConfig> {
        let adopt = self.adopt_store;
        let store = match &self.store {
            Some(store) => store.clone(),
            None => globals.home()?.join("store"),
        };
        let location = match store.to_string_lossy().split_once("://") {
            Some(("s3", rest)) => Location::Bucket(Box::new(self.bucket(rest, globals)?)),
            Some((scheme, _)) => {
                return Err(bad(format!(
                    "store uses {scheme}://; use s3://BUCKET/PREFIX or a folder's path"
                )));
            }
            None if self.s3_endpoint.is_some() => {
                return Err(bad(
                    "s3_endpoint is set and store is a folder; set store to s3://BUCKET/PREFIX",
                ));
            }
            None => Location::Folder(store),
        };
        Ok(StoreConfig {
            location,
            adopt,
            adoption_advice: "start a coordinator once with --adopt-store",
        })
    }

    fn bucket(self, place: &str, globals: &Globals) -> Result<BucketConfig> {
        let place = place.trim_end_matches('/');
        if !place.split('/').all(is_name) {
            return Err(bad(
                "store must look like s3://BUCKET/PREFIX, in letters, digits, `-`, `_` and `.`",
            ));
        }
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let region = self.s3_region.clone().or_else(|| variable("AWS_REGION"));
        if !region.as_deref().is_none_or(is_name) {
            return Err(bad("s3_region must look like us-east-1"));
        }
        let read = |path: &Path| fs::read(path).map_err(|error| Error::unreadable(path, &error));
        Ok(BucketConfig {
            bucket: bucket.into(),
            prefix: prefix.into(),
            region: region.unwrap_or_else(|| "us-east-1".into()),
            credentials: self.credentials()?,
            authorities: self.s3_ca_cert.as_deref().map(read).transpose()?,
            endpoint: endpoint("s3_endpoint", self.s3_endpoint)?,
            public_endpoint: endpoint("s3_public_endpoint", self.s3_public_endpoint)?,
            direct_part_size: (!globals.no_presign).then_some(self.s3_part_size.0),
        })
    }

    /// Kiln's own settings are never mixed with the `AWS_*` variables.
    fn credentials(&self) -> Result<Credentials> {
        let own = [
            &self.s3_access_key,
            &self.s3_secret_key,
            &self.s3_session_token,
        ];
        let keys = match (
            own.iter().any(|key| key.is_some()),
            self.s3_instance_credentials,
        ) {
            (true, true) => {
                return Err(bad(
                    "set either S3 keys or s3_instance_credentials, not both",
                ));
            }
            (false, true) => return Ok(Credentials::Instance),
            (true, false) => own.map(Clone::clone),
            (false, false) => [
                "AWS_ACCESS_KEY_ID",
                "AWS_SECRET_ACCESS_KEY",
                "AWS_SESSION_TOKEN",
            ]
            .map(variable),
        };
        let [Some(access_key), Some(secret_key), session_token] = keys else {
            return Err(bad(
                "an S3 store needs credentials; set KILN_S3_ACCESS_KEY and KILN_S3_SECRET_KEY, or \
                 add --s3-instance-credentials to use those of this pod or machine",
            ));
        };
        Ok(Credentials::Keys {
            access_key: key(access_key)?,
            secret_key: key(secret_key)?,
            session_token: session_token.map(key).transpose()?,
        })
    }
}
