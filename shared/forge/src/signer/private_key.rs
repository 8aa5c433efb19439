//! A signer whose key Stanch holds itself.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};

use crate::Result;
use crate::error::failure;

pub fn sign(pem: &SecretString, message: &[u8]) -> Result<Vec<u8>> {
    let key = parse(pem).ok_or_else(|| {
        failure!(
            BadCredential,
            "the App's private key is not an unencrypted RSA key in PEM; put the whole .pem file that GitHub gave in its Secret"
        )
    })?;
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(
        &RSA_PKCS1_SHA256,
        &SystemRandom::new(),
        message,
        &mut signature,
    )
    .map_err(|_| failure!(BadCredential, "the App's private key cannot sign"))?;
    Ok(signature)
}

/// The parser's error is dropped, as it can quote a line of the key.
fn parse(pem: &SecretString) -> Option<RsaKeyPair> {
    let pem = pem.expose_secret().trim_start_matches('\u{feff}').trim();
    match PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        PrivateKeyDer::Pkcs8(key) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
        _ => None,
    }
}
