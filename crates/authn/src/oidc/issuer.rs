//! One issuer: its keys, and whether a token is its own, meant for us and still good.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use http::{Request, Uri};
use pintle_client::{Client, ClientTls, Trust};
use pintle_object::{At, Time, Value, json};
use pintle_registry::User;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::config::JwtConfig;
use super::mapping::Mapping;
use crate::jws::{self, Jwt, PublicKey};

/// Keys are fetched when a token needs one that we lack, but no more often than this; and when they are this old.
const FETCH_AT_MOST_EVERY: Duration = Duration::from_secs(1);
const KEYS_STAND_FOR: Duration = Duration::from_secs(600);
const PATIENCE: Duration = Duration::from_secs(10);
const DOCUMENT_MAX: usize = 1 << 20;
const LEEWAY_SECONDS: i64 = 60;

pub struct Issuer {
    pub url: String,
    audiences: Vec<String>,
    algorithms: Vec<String>,
    mapping: Mapping,
    keys: Arc<Keys>,
}

impl Issuer {
    /// It must not be used if anything was reported.
    pub fn new(config: &JwtConfig, at: At<'_>) -> Issuer {
        let (mapping, issuer, at) = (Mapping::new(config, at), &config.issuer, at.field("issuer"));
        validate_url(&issuer.url, at.field("url"));
        if let Some(url) = &issuer.discovery_url {
            validate_url(url, at.field("discoveryURL"));
            if url.trim_end_matches('/') == issuer.url.trim_end_matches('/') {
                at.field("discoveryURL").invalid(url.as_str(), "discoveryURL must be different from URL");
            }
        }
        if issuer.audiences.is_empty() || issuer.audiences.iter().any(String::is_empty) {
            at.field("audiences").required("there must be one audience at least, and none may be empty");
        }
        if issuer.audience_match_policy != "MatchAny"
            && (issuer.audiences.len() > 1 || !issuer.audience_match_policy.is_empty())
        {
            at.field("audienceMatchPolicy").not_supported(issuer.audience_match_policy.as_str(), &["MatchAny"]);
        }
        if !issuer.egress_selector_type.is_empty() {
            at.field("egressSelectorType").forbidden("pintle does not have egress proxies");
        }
        let trust = Trust::of(issuer.certificate_authority.as_bytes());
        let trust =
            trust.inspect_err(|why| at.field("certificateAuthority").invalid("<omitted>", why)).unwrap_or_default();
        let usual = || format!("{}/.well-known/openid-configuration", issuer.url.trim_end_matches('/'));
        let keys = Keys {
            issuer: issuer.url.clone(),
            discovery_url: issuer.discovery_url.clone().unwrap_or_else(usual),
            client: Client::new(&ClientTls { trust, ..ClientTls::default() }),
            known: ArcSwap::default(),
            tried: Arc::default(),
        };
        let (url, audiences, algorithms) = (issuer.url.clone(), issuer.audiences.clone(), config.algorithms.clone());
        Issuer { url, audiences, algorithms, mapping, keys: Arc::new(keys) }
    }

    pub async fn user(&self, jwt: &Jwt<'_>) -> Result<User, String> {
        self.verify(jwt).await.map_err(|why| format!("verify token: {why}"))?;
        self.mapping.user(&jwt.claims)
    }

    async fn verify(&self, jwt: &Jwt<'_>) -> Result<(), String> {
        let (claims, now) = (&jwt.claims, Time::now().unix());
        let audiences = jws::strings(&claims["aud"]).unwrap_or_default();
        if !self.audiences.iter().any(|own| audiences.contains(&own.as_str())) {
            return Err(format!("expected audience {:?} got {audiences:?}", self.audiences));
        }
        if jws::seconds(&claims["exp"])?.is_none_or(|end| end < now) {
            return Err("token is expired".to_owned());
        }
        if jws::seconds(&claims["nbf"])?.is_some_and(|start| now + LEEWAY_SECONDS < start) {
            return Err("current time is before the nbf (not before) time".to_owned());
        }
        if !self.algorithms.is_empty() && !self.algorithms.iter().any(|each| each == jwt.algorithm()) {
            return Err(format!("id token signed with unsupported algorithm {:?}", jwt.algorithm()));
        }
        self.keys.check(jwt).await
    }
}

fn validate_url(url: &str, at: At<'_>) {
    match url.parse::<Uri>() {
        _ if url.is_empty() => at.required(""),
        Ok(uri) if uri.scheme_str() != Some("https") => at.invalid(url, "URL scheme must be https"),
        Ok(uri) if url.contains(['?', '#']) || uri.authority().is_some_and(|host| host.as_str().contains('@')) => {
            at.invalid(url, "URL must not contain a username, a password, a query or a fragment");
        }
        Ok(_) => {}
        Err(why) => at.invalid(url, why),
    }
}

/// When the last fetch ended, and how.
type Tried = (Instant, Result<(), String>);

struct Keys {
    issuer: String,
    discovery_url: String,
    client: Client,
    known: ArcSwap<Vec<PublicKey>>,
    /// The lock is held during a fetch.
    tried: Arc<Mutex<Option<Tried>>>,
}

impl Keys {
    async fn check(self: &Arc<Self>, jwt: &Jwt<'_>) -> Result<(), String> {
        if jwt.is_signed_by(&self.known.load()) {
            // An issuer withdraws keys too. No request waits to learn of that.
            if let Ok(mut tried) = self.tried.clone().try_lock_owned()
                && tried.as_ref().is_some_and(|(at, _)| at.elapsed() > KEYS_STAND_FOR)
            {
                let keys = self.clone();
                tokio::spawn(async move { *tried = Some(keys.fetch().await) });
            }
            return Ok(());
        }
        let mut tried = self.tried.lock().await;
        if tried.as_ref().is_none_or(|(at, _)| at.elapsed() > FETCH_AT_MOST_EVERY) {
            *tried = Some(self.fetch().await);
        }
        let outcome = tried.clone().map_or(Ok(()), |(_, outcome)| outcome);
        drop(tried);
        if jwt.is_signed_by(&self.known.load()) {
            Ok(())
        } else {
            outcome.and(Err("failed to verify signature".to_owned()))
        }
    }

    async fn fetch(&self) -> Tried {
        let fetch = async {
            let discovery = self.document(&self.discovery_url).await?;
            if discovery["issuer"].as_str() != Some(&self.issuer) {
                return Err(format!("{} names the issuer {}", self.discovery_url, discovery["issuer"]));
            }
            let keys = self.document(discovery["jwks_uri"].as_str().unwrap_or_default()).await?;
            self.known.store(Arc::new(keys["keys"].items().iter().filter_map(PublicKey::from_jwk).collect()));
            Ok(())
        };
        let outcome =
            tokio::time::timeout(PATIENCE, fetch).await.unwrap_or(Err("the issuer does not answer".to_owned()));
        (Instant::now(), outcome.map_err(|why| format!("fetching keys: {why}")))
    }

    async fn document(&self, url: &str) -> Result<Value, String> {
        let request = Request::get(url).body(Default::default()).ok().filter(|_| url.starts_with("https://"));
        let request = request.ok_or_else(|| format!("{url:?} is not an https URL"))?;
        match self.client.fetch(request, DOCUMENT_MAX).await {
            Ok(reply) if reply.status().is_success() => {
                json::parse(reply.body()).map_err(|why| format!("{url}: {why}"))
            }
            Ok(reply) => Err(format!("{url}: {}", reply.status())),
            Err(error) => Err(format!("{url}: {error}")),
        }
    }
}
