//! Whom a certificate names, if an authority that we trust vouches for it.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::digest::{SHA256, digest};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs::default_provider};
use rustls::pki_types::{CertificateDer, ServerName, TrustAnchor, UnixTime};
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::oid_registry::{OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA};
use x509_parser::prelude::{GeneralName, X509Certificate, X509Version};

use super::files::unfit;
use crate::files;
use crate::pki::{self, PkiError};

/// The attribute of a subject that Kubernetes reads as a user's uid.
const UID: &str = "1.3.6.1.4.1.57683.2";

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    /// Empty if the certificate has none.
    pub common_name: String,
    pub organizations: Vec<String>,
    pub uids: Vec<String>,
    /// When the first certificate of the chain, the authority's included, expires. A connection may outlive this.
    pub not_after: SystemTime,
    /// The SHA-256 of the certificate, in lower-case hexadecimal.
    pub fingerprint: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum VerifyError {
    #[error("no certificate was presented")]
    Absent,
    #[error("the certificate cannot be read")]
    Malformed,
    #[error("the certificate has expired or is not yet valid")]
    Expired,
    #[error("the certificate is signed by an unknown authority")]
    UnknownAuthority,
    #[error("the certificate is not valid for this use: {0}")]
    Unfit(String),
}

#[derive(Clone, Copy)]
enum Role {
    Client,
    Server,
}

struct Root {
    der: CertificateDer<'static>,
    anchor: TrustAnchor<'static>,
    validity: RangeInclusive<SystemTime>,
    /// False for a certificate that is trusted only as itself.
    may_sign: bool,
}

impl Root {
    fn new(der: CertificateDer<'static>) -> Option<Root> {
        let (anchor, parsed) = (webpki::anchor_from_trusted_cert(&der).ok()?.to_owned(), pki::parse(&der)?);
        let signs = parsed.key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()));
        let may_sign = signs && (parsed.is_ca() || parsed.version() == X509Version::V1);
        Some(Root { validity: pki::validity(&parsed), der, anchor, may_sign })
    }
}

/// The authorities whose certificates are accepted.
pub struct Authority {
    roots: Vec<Root>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Authority {
    /// Takes one certificate or several, in PEM.
    pub fn new(pem: &[u8]) -> Result<Self, PkiError> {
        let all = pki::read_certificates(pem)?;
        let count = all.len();
        Some(Self::of_readable(all)).filter(|it| it.roots.len() == count).ok_or(PkiError::NoCertificate)
    }

    pub fn from_file(path: &Path) -> Result<Self, String> {
        Self::new(&files::read(path)?).map_err(unfit(path))
    }

    pub(super) fn of_readable(certificates: Vec<CertificateDer<'static>>) -> Self {
        let algorithms = default_provider().signature_verification_algorithms;
        Authority { roots: certificates.into_iter().filter_map(Root::new).collect(), algorithms }
    }

    /// `chain` is what a client sent in its handshake: its own certificate, then any intermediates.
    pub fn verify(&self, chain: &[CertificateDer<'_>], now: SystemTime) -> Result<Identity, VerifyError> {
        let (der, intermediates) = chain.split_first().ok_or(VerifyError::Absent)?;
        let leaf = pki::parse(der).ok_or(VerifyError::Malformed)?;
        let not_after = self.vouched_until(Role::Client, (der, &leaf), intermediates, now)?;
        let (common_name, organizations) = pki::subject(&leaf).ok_or(VerifyError::Malformed)?;
        let uids = leaf.subject().iter_attributes().filter(|attribute| attribute.attr_type().to_id_string() == UID);
        let uids = uids.map(|uid| uid.as_str().map(str::to_owned)).collect::<Result<_, _>>();
        let fingerprint = digest(&SHA256, der).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Identity { common_name, organizations, uids: uids.or(Err(VerifyError::Malformed))?, not_after, fingerprint })
    }

    /// The error is in Go's words, which reach the clients of an API server and which people search for.
    pub(super) fn verify_server(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: SystemTime,
    ) -> Result<(), String> {
        let leaf = pki::parse(der).ok_or("x509: malformed certificate")?;
        if !EndEntityCert::try_from(der).is_ok_and(|own| own.verify_is_valid_for_subject_name(name).is_ok()) {
            return Err(misnamed(&leaf, name));
        }
        self.vouched_until(Role::Server, (der, &leaf), intermediates, now).map(drop).map_err(|error| match error {
            VerifyError::Expired => "x509: certificate has expired or is not yet valid".to_owned(),
            VerifyError::UnknownAuthority => "x509: certificate signed by unknown authority".to_owned(),
            other => format!("x509: {other}"),
        })
    }

    fn vouched_until(
        &self,
        role: Role,
        (der, leaf): (&CertificateDer<'_>, &X509Certificate<'_>),
        intermediates: &[CertificateDer<'_>],
        now: SystemTime,
    ) -> Result<SystemTime, VerifyError> {
        let validity = pki::validity(leaf);
        if !validity.contains(&now) {
            return Err(VerifyError::Expired);
        }
        let mut vouched_until = Err(VerifyError::UnknownAuthority);
        for root in self.roots.iter().filter(|root| root.validity.contains(&now) && (root.may_sign || root.der == *der))
        {
            let outcome = if root.der == *der || leaf.version() == X509Version::V1 || leaf.is_ca() {
                vouches_directly(role, root, der, leaf)
            } else {
                self.vouches(role, root, der, intermediates, now)
            };
            if outcome != Err(VerifyError::UnknownAuthority) {
                vouched_until = outcome;
            }
            if vouched_until.is_ok() {
                break;
            }
        }
        Ok(vouched_until?.min(*validity.end()))
    }

    /// Until when `root` vouches for a certificate.
    fn vouches(
        &self,
        role: Role,
        root: &Root,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: SystemTime,
    ) -> Result<SystemTime, VerifyError> {
        let refusal = |error| match error {
            webpki::Error::UnknownIssuer | webpki::Error::InvalidSignatureForPublicKey => VerifyError::UnknownAuthority,
            webpki::Error::CertExpired { .. } | webpki::Error::CertNotValidYet { .. } => VerifyError::Expired,
            other => VerifyError::Unfit(other.to_string()),
        };
        let now = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).unwrap_or_default());
        let (leaf, anchors) = (EndEntityCert::try_from(der).map_err(refusal)?, std::slice::from_ref(&root.anchor));
        let usage = match role {
            Role::Client => KeyUsage::client_auth(),
            Role::Server => KeyUsage::server_auth(),
        };
        let path = leaf
            .verify_for_usage(self.algorithms.all, anchors, intermediates, now, usage, None, None)
            .map_err(refusal)?;
        let expiries =
            path.intermediate_certificates().filter_map(|it| Some(*pki::validity(&pki::parse(&it.der())?).end()));
        Ok(expiries.fold(*root.validity.end(), SystemTime::min))
    }
}

/// Three cases that Go accepts and webpki does not: a certificate that is trusted itself, one of version 1, which has
/// no extensions to check, and one that is an authority's.
fn vouches_directly(
    role: Role,
    root: &Root,
    der: &[u8],
    leaf: &X509Certificate<'_>,
) -> Result<SystemTime, VerifyError> {
    let fits = |usage: &x509_parser::prelude::ExtendedKeyUsage<'_>| match role {
        Role::Client => usage.any || usage.client_auth,
        Role::Server => usage.any || usage.server_auth,
    };
    if !leaf.extended_key_usage().is_ok_and(|usage| usage.is_none_or(|usage| fits(usage.value))) {
        return Err(VerifyError::Unfit("its extended key usage does not allow it".to_owned()));
    }
    let signed = || {
        pki::parse(&root.der).is_some_and(|signer| {
            (leaf.version() == X509Version::V1 || root.anchor.name_constraints.is_none())
                && leaf.issuer().as_raw() == signer.subject().as_raw()
                && ![OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA].contains(&leaf.signature_algorithm.algorithm)
                && leaf.verify_signature(Some(signer.public_key())).is_ok()
        })
    };
    if *root.der == *der || signed() { Ok(*root.validity.end()) } else { Err(VerifyError::UnknownAuthority) }
}

fn misnamed(leaf: &X509Certificate<'_>, wanted: &ServerName<'_>) -> String {
    let (by_address, wanted) = (matches!(wanted, ServerName::IpAddress(_)), wanted.to_str());
    let all = leaf.subject_alternative_name().ok().flatten().map_or(&[][..], |names| &names.value.general_names);
    let names = all.iter().filter_map(|name| match *name {
        GeneralName::DNSName(name) if !by_address => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) if by_address => pki::address(bytes).map(|address| address.to_string()),
        _ => None,
    });
    match names.collect::<Vec<_>>().join(", ") {
        names if !names.is_empty() => format!("x509: certificate is valid for {names}, not {wanted}"),
        _ if by_address => {
            format!("x509: cannot validate certificate for {wanted} because it doesn't contain any IP SANs")
        }
        _ => format!("x509: certificate is not valid for any names, but wanted to match {wanted}"),
    }
}
