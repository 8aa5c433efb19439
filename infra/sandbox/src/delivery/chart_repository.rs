//! A Helm repository on loopback, packaged and indexed by the real helm.

use anyhow::Result;
use axum::extract::Path;
use axum::http::StatusCode;
use tempfile::TempDir;

use crate::process::{run, tool_command};
use crate::scratch;
use crate::tls::{self, TlsServer};

pub struct ChartRepository {
    server: TlsServer,
    dir: TempDir,
}

impl ChartRepository {
    pub async fn start() -> Result<Self> {
        let dir = scratch::dir("charts")?;
        let root = dir.path().to_owned();
        let file = move |Path(name): Path<String>| async move {
            if name.contains('/') {
                return Err(StatusCode::NOT_FOUND);
            }
            tokio::fs::read(root.join(name))
                .await
                .map_err(|_| StatusCode::NOT_FOUND)
        };
        let server =
            tls::serve(axum::Router::new().route("/{name}", axum::routing::get(file))).await?;
        Ok(Self { server, dir })
    }

    /// An HTTPS URL under the sandbox's authority.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// Adds a chart from its (path, content) files, with Chart.yaml at the top.
    pub async fn publish(&self, files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Result<()> {
        let chart = scratch::dir("chart")?;
        for (path, content) in files {
            let path = chart.path().join(path.as_ref());
            std::fs::create_dir_all(path.parent().unwrap_or(chart.path()))?;
            std::fs::write(path, content)?;
        }
        let steps: [&[&str]; 2] = [
            &["package", &chart.path().to_string_lossy()],
            &["repo", "index", ".", "--url", self.url()],
        ];
        for args in steps {
            let mut helm = tool_command("helm")?;
            helm.current_dir(&self.dir).args(args);
            run(helm).await?;
        }
        Ok(())
    }
}
