//! One certificate authority for the process, and loopback servers that it vouches for.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use axum_server::tls_rustls::RustlsConfig;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};

use crate::{Task, scratch};

struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    pem: String,
    path: PathBuf,
}

static AUTHORITY: LazyLock<Authority> =
    LazyLock::new(|| Authority::create().expect("the sandbox can make a key and write a file"));

impl Authority {
    fn create() -> Result<Self> {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "Stanch sandbox CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        let (pem, path) = (issuer.pem(), scratch::dir("ca")?.keep().join("ca.pem"));
        std::fs::write(&path, &pem)?;
        Ok(Self { issuer, pem, path })
    }
}

pub fn ca_pem() -> &'static str {
    &AUTHORITY.pem
}

pub fn ca_path() -> &'static Path {
    &AUTHORITY.path
}

/// A certificate and its key, in PEM.
pub(crate) struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Identity {
    /// Serves for loopback, also as a real node sees it, and as a Kubernetes user with at most one
    /// group.
    pub fn issue(name: &str, group: Option<&str>) -> Result<Self> {
        let names = ["127.0.0.1", "localhost", crate::real_node::HOST_ADDRESS];
        let mut params = CertificateParams::new(names.map(String::from))?;
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, name);
        if let Some(group) = group {
            params
                .distinguished_name
                .push(DnType::OrganizationName, group);
        }
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![
            ExtendedKeyUsagePurpose::ServerAuth,
            ExtendedKeyUsagePurpose::ClientAuth,
        ];
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &AUTHORITY.issuer)?.pem();
        Ok(Self {
            certificate,
            key: key.serialize_pem(),
        })
    }

    /// Writes `tls.crt` and `tls.key`.
    pub fn write_to(&self, dir: &Path) -> Result<()> {
        std::fs::write(dir.join("tls.crt"), &self.certificate)?;
        Ok(std::fs::write(dir.join("tls.key"), &self.key)?)
    }
}

/// A client that trusts the sandbox's authority alone, and follows no redirect.
pub fn client() -> Result<reqwest::Client> {
    let ca = reqwest::Certificate::from_pem(ca_pem().as_bytes())?;
    let builder = reqwest::Client::builder().tls_certs_only([ca]).no_proxy();
    Ok(builder
        .redirect(reqwest::redirect::Policy::none())
        .build()?)
}

/// An HTTPS server on loopback, which stops when it is dropped.
pub struct TlsServer {
    /// `https://127.0.0.1:PORT`
    pub url: String,
    pub port: u16,
    handle: axum_server::Handle<std::net::SocketAddr>,
    _task: Task,
}

pub async fn serve(router: axum::Router) -> Result<TlsServer> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    let Identity { certificate, key } = Identity::issue("localhost", None)?;
    let config = RustlsConfig::from_pem(certificate.into(), key.into()).await?;
    let handle = axum_server::Handle::new();
    let server = axum_server::from_tcp_rustls(listener, config)?
        .map(|tls| tls.acceptor(axum_server::accept::NoDelayAcceptor))
        .handle(handle.clone());
    let task = Task::spawn(server.serve(router.into_make_service()));
    Ok(TlsServer {
        url: format!("https://127.0.0.1:{port}"),
        port,
        handle,
        _task: task,
    })
}

impl Drop for TlsServer {
    fn drop(&mut self) {
        self.handle.shutdown();
    }
}
