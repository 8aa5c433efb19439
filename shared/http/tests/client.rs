//! The client against real servers on loopback.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use axum::{Router, body::Body, http::HeaderMap, response::Redirect, routing::get};
use stanch_http::{CaBundle, Failure, FailureKind, NoCertificate, client, read_body};
use stanch_sandbox::tls::{self, TlsServer};
use tokio::{io::AsyncReadExt, net::TcpListener};

async fn server() -> Result<TlsServer> {
    let agent = |headers: HeaderMap| async move { headers["user-agent"].as_bytes().to_vec() };
    let endless =
        || async { Body::from_stream(futures::stream::repeat(Ok::<_, Infallible>("0123456789"))) };
    let routes = Router::new()
        .route("/agent", get(agent))
        .route("/moved", get(|| async { Redirect::temporary("/agent") }))
        .route("/ten", get(|| async { "0123456789" }))
        .route("/endless", get(endless))
        .route("/silent", get(std::future::pending::<()>));
    tls::serve(routes).await
}

fn trusting(pem: Option<&str>) -> Result<reqwest::Client> {
    Ok(client(CaBundle::parse(pem)?).no_proxy().build()?)
}

#[tokio::test]
async fn a_bundle_is_trusted_however_its_file_was_written() -> Result<()> {
    let server = server().await?;
    let other = rcgen::generate_simple_self_signed(["other.test".to_owned()])?;
    let (ca, other) = (tls::ca_pem(), other.cert.pem());
    for pem in [
        ca.to_owned(),
        ca.trim_end().to_owned(),
        format!("\u{feff}{}", ca.replace('\n', "\r\n")),
        format!("# Issuer: CN=Example\n\n{ca}# The end\n"),
        format!("  {}", ca.replace('\n', " \n  ")),
        format!("\u{feff}{other}\u{feff}{ca}"),
        format!("{}{ca}", other.trim_end()),
    ] {
        let request = trusting(Some(&pem))?.get(format!("{}/agent", server.url));
        let agent = request.send().await?.text().await?;
        assert_eq!(agent, concat!("stanch/", env!("CARGO_PKG_VERSION")));
    }
    Ok(())
}

#[test]
fn a_bundle_with_no_certificate_is_refused() -> Result<()> {
    let key = rcgen::KeyPair::generate()?.serialize_pem();
    for pem in ["", "\u{feff}\r\n", "ca.pem", &key, &tls::ca_pem()[..200]] {
        assert_eq!(CaBundle::parse(Some(pem)).err(), Some(NoCertificate));
    }
    Ok(())
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_a_body_is_read_only_up_to_its_limit() -> Result<()> {
    let (server, client) = (server().await?, trusting(Some(tls::ca_pem()))?);
    let fetch = |path: &str| client.get(format!("{}/{path}", server.url)).send();
    assert_eq!(fetch("moved").await?.status(), 307);
    for (path, limit, expected) in [
        ("ten", 10, Some(10)),
        ("ten", 9, None),
        ("endless", 1000, None),
    ] {
        let body = read_body(&mut fetch(path).await?, limit).await?;
        assert_eq!(body.map(|body| body.len()), expected, "{path} {limit}");
    }
    Ok(())
}

#[tokio::test]
async fn a_failure_is_named_without_its_url() -> Result<()> {
    let server = server().await?;
    let rude = TcpListener::bind("127.0.0.1:0").await?;
    let hangs_up = rude.local_addr()?;
    tokio::spawn(async move {
        while let Ok((mut connection, _)) = rude.accept().await {
            let _ = connection.read(&mut [0; 1024]).await;
        }
    });
    let (stranger, friend) = (trusting(None)?, trusting(Some(tls::ca_pem()))?);
    let misnamed = client(CaBundle::parse(Some(tls::ca_pem()))?)
        .no_proxy()
        .resolve("other.test", ([127, 0, 0, 1], server.port).into())
        .build()?;
    let silent = friend.get(format!("{}/silent", server.url));
    for (request, kind) in [
        (friend.get("no address"), FailureKind::Unusable),
        (stranger.get(&server.url), FailureKind::UnknownAuthority),
        (
            misnamed.get(format!("https://other.test:{}", server.port)),
            FailureKind::InvalidCertificate,
        ),
        (
            friend.get(format!("https://{hangs_up}")),
            FailureKind::Unreachable,
        ),
        (
            friend.get(format!("http://{hangs_up}")),
            FailureKind::Dropped,
        ),
        (
            silent.timeout(Duration::from_millis(300)),
            FailureKind::TimedOut,
        ),
    ] {
        let sent = request.query(&[("key", "hunter2")]).send().await;
        let failure = sent.err().map(Failure::from);
        assert_eq!(failure.as_ref().map(|f| f.kind), Some(kind), "{failure:?}");
        assert!(!format!("{failure:?}").contains("hunter2"));
    }
    Ok(())
}
