//! The server's side of TLS.
//!
//! The handshake asks for a client certificate and makes the client prove that it holds the key, but does not ask
//! who signed it. [`ClientAuthority::verify`] does, so that a bad certificate can get an answer instead of an alert.
//! **A certificate from a handshake says nothing about the client until it has been verified.**

mod authority;

use std::sync::Arc;

use arc_swap::ArcSwap;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, NoServerSessionStorage, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};

use crate::pki::{self, PkiError};
pub use authority::{ClientAuthority, Identity, VerifyError};

/// A server's TLS settings. Clones share the certificate.
#[derive(Clone)]
pub struct ServerTls {
    config: Arc<ServerConfig>,
    certificate: Arc<Current>,
}

impl ServerTls {
    /// Takes a chain, the server's own certificate first, and its key, both in PEM. Offers HTTP/2 and HTTP/1.1.
    pub fn new(chain: &[u8], key: &[u8]) -> Result<Self, PkiError> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let certificate = Arc::new(Current(ArcSwap::new(certified(chain, key, &provider)?)));
        let verifier = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(certificate.clone());
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        // Our clients keep their connections, and hardly any resumes a session.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(ServerTls { config: Arc::new(config), certificate })
    }

    /// New connections get this certificate; open ones go on. After an error the old one stays.
    pub fn set_certificate(&self, chain: &[u8], key: &[u8]) -> Result<(), PkiError> {
        self.certificate.0.store(certified(chain, key, self.config.crypto_provider())?);
        Ok(())
    }

    pub fn config(&self) -> Arc<ServerConfig> {
        self.config.clone()
    }
}

fn certified(chain: &[u8], key: &[u8], provider: &CryptoProvider) -> Result<Arc<CertifiedKey>, PkiError> {
    let (chain, key) = (pki::read_certificates(chain)?, provider.key_provider.load_private_key(pki::read_key(key)?)?);
    if key.public_key().is_some_and(|own| chain.first().and_then(|leaf| public_key(leaf).ok()) != Some(own)) {
        return Err(PkiError::KeyMismatch);
    }
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}

/// Unlike rustls' own parser, this also reads the version 1 certificates that `openssl x509 -req` long made.
fn public_key<'a>(certificate: &'a CertificateDer<'_>) -> Result<SubjectPublicKeyInfoDer<'a>, Error> {
    Ok(pki::parse(certificate).ok_or(CertificateError::BadEncoding)?.tbs_certificate.subject_pki.raw.into())
}

#[derive(Debug)]
struct Current(ArcSwap<CertifiedKey>);

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.load_full())
    }
}

#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for AnyCertificate {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    /// Without a hint, clients send whatever certificate they have.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(certificate)?;
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 a scheme does not fix the curve, so several algorithms may fit it.
        let fitting = self.0.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = fitting.flat_map(|(_, algorithms)| *algorithms);
        if algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signed.signature()).is_ok()) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &public_key(certificate)?, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
