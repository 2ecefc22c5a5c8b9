//! The flags of authentication and authorization.

use std::path::PathBuf;
use std::sync::Arc;

use pintle_access::{Always, Chain, Node, Rbac};
use pintle_authn::{
    AccountSettings, Accounts, Anonymous, Bearer, BootstrapTokens, FrontProxy, Gate, TokenFile, Trusted,
};
use pintle_bootstrap::ProxyFacts;
use pintle_registry::{Authenticate, Authorize, IssueToken};
use pintle_runtime::files;
use pintle_runtime::flags::Flags;

use super::path;

pub struct Access {
    pub accounts: Arc<Accounts>,
    pub gate: Gate,
    pub authorizer: Box<dyn Authorize>,
    /// What the cluster tells aggregated APIs about how its clients are known.
    pub client_ca: String,
    pub front_proxy: Option<ProxyFacts>,
    pub rbac: bool,
}

pub fn read(flags: &Flags) -> Result<Access, String> {
    let modes = Some(flags.list("authorization-mode")).filter(|modes| !modes.is_empty());
    let modes = modes.unwrap_or_else(|| vec!["AlwaysAllow".to_owned()]);
    let has = |mode: &str| modes.iter().any(|each| each == mode);
    let anonymous = flags.bool("anonymous-auth") && !has("AlwaysAllow");
    if flags.bool("anonymous-auth") && !anonymous {
        tracing::warn!("anonymous requests are refused, since the AlwaysAllow authorizer would allow them everything");
    }
    let (accounts, front_proxy) = (Arc::new(accounts(flags)?), front_proxy(flags)?);
    let pem = |name| Ok::<_, String>(path(flags, name).map(|path| files::read(&path)).transpose()?.unwrap_or_default());
    let pem = |name| pem(name).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let proxy_ca = pem("requestheader-client-ca-file")?;
    Ok(Access {
        authorizer: Box::new(authorizers(&modes)?),
        client_ca: pem("client-ca-file")?,
        front_proxy: front_proxy.clone().map(|proxy| ProxyFacts {
            client_ca: proxy_ca,
            lists: vec![
                ("username-headers", proxy.user_headers),
                ("uid-headers", proxy.uid_headers),
                ("group-headers", proxy.group_headers),
                ("extra-headers-prefix", proxy.extra_prefixes),
                ("allowed-names", proxy.names),
            ],
        }),
        gate: Gate {
            front_proxy,
            clients: path(flags, "client-ca-file").map(|path| Trusted::follow(&path)).transpose()?,
            tokens: Arc::new(tokens(flags, &accounts)?),
            anonymous: if anonymous { Anonymous::Allowed } else { Anonymous::Refused },
        },
        rbac: has("RBAC"),
        accounts,
    })
}

fn accounts(flags: &Flags) -> Result<Accounts, String> {
    let (issuers, key_files) = (flags.list("service-account-issuer"), flags.list("service-account-key-file"));
    let key = path(flags, "service-account-signing-key-file").filter(|_| !issuers.is_empty() && !key_files.is_empty());
    let key = key.ok_or(
        "--service-account-issuer, --service-account-key-file and --service-account-signing-key-file are required flags",
    )?;
    let most_seconds = match flags.duration("service-account-max-token-expiration").as_secs() {
        0 => None,
        seconds @ 3600..=0x1_0000_0000 => Some(seconds.cast_signed()),
        _ => return Err("the service-account-max-token-expiration must be between 1 hour and 2^32 seconds".to_owned()),
    };
    Accounts::new(AccountSettings {
        issuers,
        audiences: flags.list("api-audiences"),
        signing_key: files::read(&key)?,
        key_files: key_files.into_iter().map(PathBuf::from).collect(),
        most_seconds,
        extend: flags.bool("service-account-extend-token-expiration"),
        lookup: flags.bool("service-account-lookup"),
    })
}

fn tokens(flags: &Flags, accounts: &Arc<Accounts>) -> Result<Bearer, String> {
    let mut authenticators: Vec<Arc<dyn Authenticate>> = Vec::new();
    if let Some(path) = path(flags, "token-auth-file") {
        authenticators.push(Arc::new(TokenFile::read(&path)?));
    }
    authenticators.push(accounts.clone());
    if flags.bool("enable-bootstrap-token-auth") {
        authenticators.push(Arc::new(BootstrapTokens));
    }
    Ok(Bearer { audiences: accounts.audiences().to_vec(), authenticators })
}

fn front_proxy(flags: &Flags) -> Result<Option<FrontProxy>, String> {
    let Some(authority) = path(flags, "requestheader-client-ca-file") else { return Ok(None) };
    Ok(Some(FrontProxy {
        trusted: Trusted::follow(&authority)?,
        names: flags.list("requestheader-allowed-names"),
        user_headers: flags.list("requestheader-username-headers"),
        uid_headers: flags.list("requestheader-uid-headers"),
        group_headers: flags.list("requestheader-group-headers"),
        extra_prefixes: flags.list("requestheader-extra-headers-prefix"),
    }))
}

fn authorizers(modes: &[String]) -> Result<Chain, String> {
    let make = |(index, mode): (usize, &String)| -> Result<Box<dyn Authorize>, String> {
        Ok(match mode.as_str() {
            _ if modes[..index].contains(mode) => return Err(format!("authorization-mode {mode:?} is given twice")),
            "AlwaysAllow" => Box::new(Always::Allow),
            "AlwaysDeny" => Box::new(Always::Deny),
            "RBAC" => Box::new(Rbac),
            "Node" => Box::new(Node::default()),
            "ABAC" | "Webhook" => return Err(format!("pintle does not have the authorization mode {mode}")),
            _ => return Err(format!("authorization-mode {mode:?} is not a valid mode")),
        })
    };
    modes.iter().enumerate().map(make).collect::<Result<_, _>>().map(Chain)
}
