//! Service account tokens: signed claims that hold until they expire, or an object that they name is gone.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::{AsDer, PublicKeyX509Der};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use parking_lot::Mutex;
use pintle_object::{ApiError, Str, Time};
use pintle_registry::{Authenticate, Authenticated, Claim, Credentials, IssueToken, Registry, Result, User};
use pintle_types::TopLevel;
use pintle_types::core::v1::{Node, Pod, Secret, ServiceAccount};
use serde::{Deserialize, Serialize};

use crate::gate::{CREDENTIAL_ID, mark_authenticated, service_account_groups};

/// Allowed for clocks that differ, and for a deleted object's last requests.
const LEEWAY_SECONDS: i64 = 60;
/// How many tokens are remembered to have a good signature. All else about them is checked every time.
const REMEMBERED: usize = 4096;

#[derive(Serialize, Deserialize)]
struct Claims {
    aud: Vec<String>,
    exp: i64,
    iat: i64,
    iss: String,
    jti: String,
    #[serde(rename = "kubernetes.io")]
    objects: Objects,
    nbf: i64,
    sub: String,
}

#[derive(Serialize, Deserialize)]
struct Objects {
    namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<Named>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<Named>,
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<Named>,
    serviceaccount: Named,
}

#[derive(Serialize, Deserialize)]
struct Named {
    name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    uid: String,
}

pub struct Tokens {
    issuer: String,
    audiences: Vec<Str>,
    header: Header,
    signing: EncodingKey,
    verifying: DecodingKey,
    validation: Validation,
    /// By the token's SHA-256.
    verified: Mutex<HashMap<Vec<u8>, Arc<Claims>>>,
}

impl Tokens {
    /// `key` is an ECDSA P-256 key in PKCS#8 and PEM. The issuer is also the server's audience.
    pub fn new(issuer: &str, key: &str) -> Result<Tokens, String> {
        let unfit = |why: &dyn std::fmt::Display| format!("the key for signing tokens cannot be used: {why}");
        let key = pintle_runtime::pki::read_key(key.as_bytes()).map_err(|why| unfit(&why))?;
        let pair =
            EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, key.secret_der()).map_err(|why| unfit(&why))?;
        let public: PublicKeyX509Der = pair.public_key().as_der().map_err(|why| unfit(&why))?;
        let kid = Some(BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, public.as_ref())));
        // The algorithm is the key's, whatever a token's header says. The claims are checked in `authenticate`.
        let mut validation = Validation::new(Algorithm::ES256);
        (validation.validate_exp, validation.validate_aud) = (false, false);
        validation.set_issuer(&[issuer]);
        Ok(Tokens {
            issuer: issuer.to_owned(),
            audiences: vec![issuer.into()],
            header: Header { typ: None, kid, ..Header::new(Algorithm::ES256) },
            signing: EncodingKey::from_ec_der(key.secret_der()),
            verifying: DecodingKey::from_ec_der(pair.public_key().as_ref()),
            validation,
            verified: Mutex::default(),
        })
    }

    fn verify(&self, token: &str) -> Option<Arc<Claims>> {
        let hash = digest(&SHA256, token.as_bytes());
        if let Some(claims) = self.verified.lock().get(hash.as_ref()) {
            return Some(claims.clone());
        }
        let claims = Arc::new(jsonwebtoken::decode::<Claims>(token, &self.verifying, &self.validation).ok()?.claims);
        let mut verified = self.verified.lock();
        if verified.len() >= REMEMBERED {
            verified.clear();
        }
        verified.insert(hash.as_ref().to_vec(), claims.clone());
        Some(claims)
    }
}

impl IssueToken for Tokens {
    fn audiences(&self) -> &[Str] {
        &self.audiences
    }

    fn issue(
        &self,
        namespace: &str,
        account: &Claim,
        bound: &[(&str, Claim)],
        audiences: &[Str],
        seconds: i64,
    ) -> Result<String> {
        let named = |claim: &Claim| Named { name: claim.name.to_string(), uid: claim.uid.to_string() };
        let bound = |key| bound.iter().find(|(each, _)| *each == key).map(|(_, claim)| named(claim));
        let now = Time::now().unix();
        let claims = Claims {
            aud: audiences.iter().map(Str::to_string).collect(),
            exp: now.saturating_add(seconds),
            iat: now,
            iss: self.issuer.clone(),
            jti: pintle_registry::new_uid().into(),
            objects: Objects {
                namespace: namespace.to_owned(),
                node: bound("node"),
                pod: bound("pod"),
                secret: bound("secret"),
                serviceaccount: named(account),
            },
            nbf: now,
            sub: format!("system:serviceaccount:{namespace}:{}", account.name),
        };
        jsonwebtoken::encode(&self.header, &claims, &self.signing).map_err(ApiError::internal)
    }
}

#[async_trait]
impl Authenticate for Tokens {
    async fn authenticate(
        &self,
        registry: &Arc<Registry>,
        credentials: Credentials<'_>,
    ) -> Result<Option<Authenticated>, String> {
        let Credentials::Token(token, wanted) = credentials;
        let Some(claims) = self.verify(token) else { return Ok(None) };
        let wanted = if wanted.is_empty() { &self.audiences } else { wanted };
        let audiences: Vec<Str> =
            wanted.iter().filter(|&each| claims.aud.iter().any(|own| own == each)).cloned().collect();
        if audiences.is_empty() {
            let shown = |all: &[&str]| all.iter().map(|each| format!("{each:?}")).collect::<Vec<_>>().join(" ");
            let own = shown(&claims.aud.iter().map(String::as_str).collect::<Vec<_>>());
            let wanted = shown(&wanted.iter().map(Str::as_str).collect::<Vec<_>>());
            return Err(format!("token audiences [{own}] is invalid for the target audiences [{wanted}]"));
        }
        let now = Time::now().unix();
        if now - LEEWAY_SECONDS > claims.exp {
            return Err("service account token has expired".to_owned());
        }
        if now + LEEWAY_SECONDS < claims.nbf {
            return Err("service account token is not valid yet".to_owned());
        }
        let Objects { namespace, node, pod, secret, serviceaccount } = &claims.objects;
        still_there::<ServiceAccount>(registry, namespace, Some(serviceaccount)).await?;
        still_there::<Secret>(registry, namespace, secret.as_ref()).await?;
        still_there::<Pod>(registry, namespace, pod.as_ref()).await?;
        // A pod's token names the node only for information.
        still_there::<Node>(registry, "", node.as_ref().filter(|_| pod.is_none())).await?;
        Ok(Some(Authenticated { user: Arc::new(user(&claims)), audiences }))
    }
}

async fn still_there<T: TopLevel>(
    registry: &Arc<Registry>,
    namespace: &str,
    named: Option<&Named>,
) -> Result<(), String> {
    let Some(Named { name, uid }) = named else { return Ok(()) };
    let object = registry.objects::<T>().get(namespace, name).await.map_err(|error| match error.is_not_found() {
        true => "service account token has been invalidated".to_owned(),
        false => error.to_string(),
    })?;
    let meta = object.meta();
    if meta.uid != uid {
        Err(format!("the UID of {} {name} ({}) does not match the token's ({uid})", T::KIND, meta.uid))
    } else if meta.deletion_timestamp.is_some_and(|deleted| deleted.unix() < Time::now().unix() - LEEWAY_SECONDS) {
        Err("service account token has been invalidated".to_owned())
    } else {
        Ok(())
    }
}

fn user(claims: &Claims) -> User {
    let Objects { namespace, node, pod, serviceaccount, .. } = &claims.objects;
    let mut user = User {
        name: format!("system:serviceaccount:{namespace}:{}", serviceaccount.name).into(),
        uid: serviceaccount.uid.as_str().into(),
        groups: service_account_groups(namespace),
        extra: [(CREDENTIAL_ID.into(), vec![format!("JTI={}", claims.jti).into()])].into(),
    };
    for (kind, named) in [("pod", pod), ("node", node)] {
        let parts = named.iter().flat_map(|named| [("name", &named.name), ("uid", &named.uid)]);
        for (part, value) in parts.filter(|(_, value)| !value.is_empty()) {
            user.extra.insert(format!("authentication.kubernetes.io/{kind}-{part}").into(), vec![value.into()]);
        }
    }
    mark_authenticated(&mut user);
    user
}

#[cfg(test)]
mod tests {
    use pintle_registry::Plain;
    use pintle_runtime::pki::{LocalPki, Subject};
    use pintle_testkit::Bench;

    use super::*;

    fn new_key() -> String {
        let admin = Subject { common_name: "admin".into(), organization: "admins".into() };
        let folder = tempfile::tempdir().unwrap();
        LocalPki::ensure(folder.path(), &["localhost".into()], &admin, std::time::SystemTime::now()).unwrap().token_key
    }

    async fn claim<T: TopLevel>(bench: &Bench) -> Claim {
        let created = bench.at::<T>("").create("metadata: {name: a}").await.unwrap();
        Claim { name: "a".into(), uid: created["metadata"]["uid"].as_str().unwrap().into() }
    }

    #[tokio::test]
    async fn a_token_holds_only_while_everything_about_it_does() {
        let bench =
            Bench::new(|setup| _ = setup.kind(Plain::<ServiceAccount>::default()).kind(Plain::<Secret>::default()))
                .await;
        let key = new_key();
        let tokens = Tokens::new("issuer", &key).unwrap();
        let (account, secret) = (claim::<ServiceAccount>(&bench).await, claim::<Secret>(&bench).await);
        let who = async |token: &str| {
            let outcome = tokens.authenticate(&bench.registry, Credentials::Token(token, &[])).await;
            outcome.ok().flatten().map(|authenticated| authenticated.user.name.to_string())
        };
        let issue = |by: &Tokens, audience: &str, seconds| {
            by.issue("default", &account, &[], &[audience.into()], seconds).unwrap()
        };
        let good = issue(&tokens, "issuer", 600);
        assert_eq!(who(&good).await.as_deref(), Some("system:serviceaccount:default:a"));

        let claims = good.split('.').nth(1).unwrap();
        for (what, token) in [
            ("expired", issue(&tokens, "issuer", -120)),
            ("for another audience", issue(&tokens, "other", 600)),
            ("of another key", issue(&Tokens::new("issuer", &new_key()).unwrap(), "issuer", 600)),
            ("of another issuer", issue(&Tokens::new("other", &key).unwrap(), "issuer", 600)),
            ("unsigned", format!("{}.{claims}.", BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#))),
        ] {
            assert_eq!(who(&token).await, None, "{what}");
        }

        let bound = tokens.issue("default", &account, &[("secret", secret)], tokens.audiences(), 600).unwrap();
        assert!(who(&bound).await.is_some());
        bench.at::<Secret>("a").delete("").await.unwrap();
        assert_eq!((who(&bound).await.is_some(), who(&good).await.is_some()), (false, true));
        bench.at::<ServiceAccount>("a").delete("").await.unwrap();
        claim::<ServiceAccount>(&bench).await;
        assert_eq!(who(&good).await, None, "an account made anew under the same name");
    }
}
