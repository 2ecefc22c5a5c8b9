//! Whom a client certificate names, if an authority that we trust vouches for it.

use std::ops::RangeInclusive;
use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::digest::{SHA256, digest};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs::default_provider};
use rustls::pki_types::{CertificateDer, TrustAnchor, UnixTime};
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::oid_registry::{OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA};
use x509_parser::prelude::{X509Certificate, X509Version};

use crate::pki::{self, PkiError};

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    /// Empty if the certificate has none.
    pub common_name: String,
    pub organizations: Vec<String>,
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
    #[error("the certificate is not valid for a client: {0}")]
    Unfit(String),
}

struct Root {
    der: CertificateDer<'static>,
    anchor: TrustAnchor<'static>,
    validity: RangeInclusive<SystemTime>,
}

/// The authorities whose client certificates are accepted.
pub struct ClientAuthority {
    roots: Vec<Root>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ClientAuthority {
    /// Takes one certificate or several, in PEM.
    pub fn new(pem: &[u8]) -> Result<Self, PkiError> {
        let root = |der: CertificateDer<'static>| {
            let anchor = webpki::anchor_from_trusted_cert(&der).ok()?.to_owned();
            let validity = pki::validity(&pki::parse(&der)?);
            Some(Root { der, anchor, validity })
        };
        let roots = pki::read_certificates(pem)?.into_iter().map(root).collect::<Option<_>>();
        let algorithms = default_provider().signature_verification_algorithms;
        Ok(ClientAuthority { roots: roots.ok_or(PkiError::NoCertificate)?, algorithms })
    }

    /// `chain` is what a client sent in its handshake: its own certificate, then any intermediates.
    pub fn verify(&self, chain: &[CertificateDer<'_>], now: SystemTime) -> Result<Identity, VerifyError> {
        let (der, intermediates) = chain.split_first().ok_or(VerifyError::Absent)?;
        let leaf = pki::parse(der).ok_or(VerifyError::Malformed)?;
        let validity = pki::validity(&leaf);
        if !validity.contains(&now) {
            return Err(VerifyError::Expired);
        }
        let mut vouched_until = Err(VerifyError::UnknownAuthority);
        for root in self.roots.iter().filter(|root| root.validity.contains(&now)) {
            let outcome = if root.der == *der || leaf.version() == X509Version::V1 {
                vouches_directly(root, der, &leaf)
            } else {
                self.vouches(root, der, intermediates, now)
            };
            if outcome != Err(VerifyError::UnknownAuthority) {
                vouched_until = outcome;
            }
            if vouched_until.is_ok() {
                break;
            }
        }
        let not_after = vouched_until?.min(*validity.end());
        let (common_name, organizations) = pki::subject(&leaf).ok_or(VerifyError::Malformed)?;
        let fingerprint = digest(&SHA256, der).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Identity { common_name, organizations, not_after, fingerprint })
    }

    /// Until when `root` vouches for a certificate.
    fn vouches(
        &self,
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
        let path = leaf
            .verify_for_usage(self.algorithms.all, anchors, intermediates, now, KeyUsage::client_auth(), None, None)
            .map_err(refusal)?;
        let expiries =
            path.intermediate_certificates().filter_map(|it| Some(*pki::validity(&pki::parse(&it.der())?).end()));
        Ok(expiries.fold(*root.validity.end(), SystemTime::min))
    }
}

/// Two cases that Go accepts and webpki does not: a certificate that is trusted itself, and one of version 1,
/// which has no extensions to check.
fn vouches_directly(root: &Root, der: &[u8], leaf: &X509Certificate<'_>) -> Result<SystemTime, VerifyError> {
    let for_clients = |usage: &x509_parser::prelude::ExtendedKeyUsage<'_>| usage.any || usage.client_auth;
    if !leaf.extended_key_usage().is_ok_and(|usage| usage.is_none_or(|usage| for_clients(usage.value))) {
        return Err(VerifyError::Unfit("its extended key usage lacks clientAuth".to_owned()));
    }
    let signed = || {
        pki::parse(&root.der).is_some_and(|signer| {
            (signer.is_ca() || signer.version() == X509Version::V1)
                && leaf.issuer().as_raw() == signer.subject().as_raw()
                && ![OID_PKCS1_SHA1WITHRSA, OID_SHA1_WITH_RSA].contains(&leaf.signature_algorithm.algorithm)
                && leaf.verify_signature(Some(signer.public_key())).is_ok()
        })
    };
    if *root.der == *der || signed() { Ok(*root.validity.end()) } else { Err(VerifyError::UnknownAuthority) }
}
