//! Charts from Helm and OCI repositories.

use std::{fs, io::Write, path::Path};

use aws_lc_rs::digest;
use reqwest::StatusCode;
use semver::{Version, VersionReq};
use serde_json::Value;
use tempfile::NamedTempFile;
use url::Url;

use super::{Fetcher, parse_url, without_credentials};
use crate::{
    checkout::Checkout,
    error::{Error, Reason, Result},
    object::{Fields, scalar_text},
    yaml,
};

/// Our spelling for a registry that its source marks as `insecure`.
pub(crate) const PLAIN_OCI: &str = "oci+http://";
const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const MAX_CACHE_BYTES: u64 = 64 << 20;

fn exact(version: &str) -> Option<Version> {
    Version::parse(version.trim_start_matches('v')).ok()
}

/// Helm's constraints, in which a bare `1.2` means `1.2.x` and spaces separate terms.
fn satisfies(version: &str, constraint: &str) -> bool {
    let Some(version) = exact(version) else {
        return false;
    };
    constraint.split("||").any(|terms| {
        let mut spelled = Vec::new();
        let mut operator = String::new();
        let terms = terms
            .split_once(" - ")
            .map_or(terms.to_owned(), |(low, high)| format!(">={low} <={high}"));
        for word in terms.split([' ', ',']) {
            let number = word.trim_start_matches(['<', '>', '=', '^', '~']);
            operator.push_str(&word[..word.len() - number.len()]);
            if !number.is_empty() {
                let bare = operator.is_empty() && !number.contains(['*', 'x', 'X']);
                let operator = if bare {
                    "=".into()
                } else {
                    std::mem::take(&mut operator)
                };
                spelled.push(format!("{operator}{}", number.trim_start_matches('v')));
            }
        }
        let requirement = if spelled.is_empty() {
            Ok(VersionReq::STAR)
        } else {
            VersionReq::parse(&spelled.join(","))
        };
        requirement.is_ok_and(|requirement| requirement.matches(&version))
    })
}

/// The deployed version, unless Git has since asked for another.
pub(crate) fn choose_version<'a>(wanted: &'a str, deployed: &'a str) -> &'a str {
    if exact(wanted).is_none() && satisfies(deployed, wanted) {
        deployed
    } else {
        wanted
    }
}

fn newest<'a>(versions: &'a [String], wanted: &str) -> Option<&'a String> {
    let matching = || versions.iter().filter(|version| satisfies(version, wanted));
    versions
        .iter()
        .find(|version| *version == wanted)
        .or_else(|| matching().max_by_key(|version| exact(version)))
}

/// An index can be tens of megabytes. In the layout that Helm writes, one chart's part is cut out.
fn only_chart(index: &str, name: &str) -> String {
    let Some((_, rest)) = index.split_once(&format!("\n  {name}:\n")) else {
        return index.to_owned();
    };
    let inside =
        |line: &&str| line.starts_with("   ") || line.starts_with("  -") || line.trim().is_empty();
    let versions: String = rest.split_inclusive('\n').take_while(inside).collect();
    format!("entries:\n  {name}:\n{versions}")
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

impl Fetcher<'_> {
    pub fn chart(&self, repository: &str, name: &str, version: &str) -> Result<Checkout> {
        let repository = repository.trim_end_matches('/');
        let registry = [("oci://", "https://"), (PLAIN_OCI, "http://")]
            .iter()
            .find_map(|(ours, web)| {
                repository
                    .strip_prefix(ours)
                    .map(|rest| format!("{web}{rest}"))
            });
        let url = parse_url(&format!("{}/", registry.as_deref().unwrap_or(repository)))?;
        self.check_host(&url)?;
        let cache = self
            .options
            .cache_dir
            .as_ref()
            .filter(|_| exact(version).is_some());
        let cached = cache.map(|folder| {
            folder.join(format!(
                "{}.chart",
                sha256(format!("{repository} {name} {version}").as_bytes())
            ))
        });
        if let Some(chart) = cached
            .as_ref()
            .and_then(|file| Checkout::from_archive(&fs::read(file).ok()?).ok())
        {
            return Ok(chart);
        }
        let found = match registry {
            Some(_) => self.pull_from_registry(&url, name, version)?,
            None => self.pull_from_index(&url, name, version)?,
        };
        let archive = found.ok_or_else(|| {
            Reason::RenderFailed.because(format!(
                "{} has no chart {name} of version {version}",
                without_credentials(repository)
            ))
        })?;
        let chart = Checkout::from_archive(&archive)?;
        if let Some(Err(cause)) = cached.map(|file| store(&file, &archive)) {
            tracing::warn!(%cause, "cannot cache a chart");
        }
        Ok(chart)
    }

    fn pull_from_index(
        &self,
        repository: &Url,
        name: &str,
        version: &str,
    ) -> Result<Option<Vec<u8>>> {
        let index = self.download(&parse_url(&format!("{repository}index.yaml"))?)?;
        let shown = without_credentials(repository.as_str());
        let index = yaml::document(only_chart(&String::from_utf8_lossy(&index), name).as_bytes())
            .map_err(|cause| {
            Reason::RenderFailed.because(format!("cannot read the index of {shown}: {cause}"))
        })?;
        let entries = index["entries"][name].items("");
        let versions: Vec<_> = entries
            .iter()
            .map(|entry| scalar_text(&entry["version"]).unwrap_or_default())
            .collect();
        let chosen = newest(&versions, version)
            .and_then(|chosen| versions.iter().position(|own| own == chosen));
        let Some(entry) = chosen.map(|at| &entries[at]) else {
            return Ok(None);
        };
        let Ok(url) = repository.join(entry.text("/urls/0")) else {
            return Ok(None);
        };
        self.download(&url).map(Some)
    }

    fn pull_from_registry(
        &self,
        repository: &Url,
        name: &str,
        version: &str,
    ) -> Result<Option<Vec<u8>>> {
        let mut registry = Registry {
            fetcher: self,
            base: repository.clone(),
            token: None,
        };
        if repository.host_str() == Some("docker.io") {
            registry.base = parse_url("https://registry-1.docker.io")?;
        }
        registry
            .base
            .set_path(&format!("/v2{}{name}/", repository.path()));
        let is_range =
            exact(version).is_none() && !version.starts_with(|c: char| c.is_ascii_alphabetic());
        let tag = if is_range {
            let tags = registry.json("tags/list?n=10000", "application/json")?;
            let tags: Vec<_> = tags
                .texts("/tags")
                .map(|tag| tag.replace('_', "+"))
                .collect();
            let Some(tag) = newest(&tags, version) else {
                return Ok(None);
            };
            tag.clone()
        } else {
            version.to_owned()
        };
        let manifest = registry.json(
            &format!("manifests/{}", tag.replace('+', "_")),
            MANIFEST_TYPE,
        )?;
        let layer = manifest
            .items("/layers")
            .iter()
            .find(|layer| layer.text("/mediaType").contains("helm.chart.content"));
        let Some(digest) = layer.map(|layer| layer.text("/digest")) else {
            let message = format!(
                "{name} is an OCI artifact and not a chart; change what it is built from by hand"
            );
            return Err(Reason::NotInGit.because(message));
        };
        let archive = registry.get(&format!("blobs/{digest}"), "*/*")?;
        if digest != format!("sha256:{}", sha256(&archive)) {
            return Err(Error::Transient(format!(
                "the download of chart {name} does not match its digest"
            )));
        }
        Ok(Some(archive))
    }
}

struct Registry<'a> {
    fetcher: &'a Fetcher<'a>,
    base: Url,
    token: Option<String>,
}

impl Registry<'_> {
    fn json(&mut self, path: &str, accept: &str) -> Result<Value> {
        serde_json::from_slice(&self.get(path, accept)?)
            .map_err(|cause| Error::io("read the registry's answer", cause))
    }

    /// Even a public registry may first want a token, which it gives to anyone.
    fn get(&mut self, path: &str, accept: &str) -> Result<Vec<u8>> {
        let url = parse_url(&format!("{}{path}", self.base))?;
        let mut reply = self.fetcher.get(&url, accept, self.token.as_deref())?;
        let challenge = reply.challenge.clone();
        let parameter = |name: &str| {
            challenge
                .split_once(&format!("{name}=\""))?
                .1
                .split('"')
                .next()
        };
        if let Some(realm) = parameter("realm")
            .filter(|_| reply.status == StatusCode::UNAUTHORIZED && challenge.starts_with("Bearer"))
        {
            let mut realm = parse_url(realm)?;
            let query = ["service", "scope"]
                .into_iter()
                .filter_map(|name| Some((name, parameter(name)?)));
            realm.query_pairs_mut().extend_pairs(query);
            let grant: Value =
                serde_json::from_slice(&self.fetcher.download(&realm)?).unwrap_or_default();
            self.token = Some(
                grant
                    .text_or("/token", grant.text("/access_token"))
                    .to_owned(),
            );
            reply = self.fetcher.get(&url, accept, self.token.as_deref())?;
        }
        reply.into_body(&url)
    }
}

/// A full cache is emptied: what is still needed comes back on its next use.
fn store(file: &Path, archive: &[u8]) -> std::io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)?;
    let is_chart = |entry: &fs::DirEntry| entry.path().extension() == file.extension();
    let charts: Vec<_> = fs::read_dir(folder)?.flatten().filter(is_chart).collect();
    if charts
        .iter()
        .filter_map(|entry| entry.metadata().ok())
        .map(|about| about.len())
        .sum::<u64>()
        > MAX_CACHE_BYTES
    {
        charts
            .iter()
            .try_for_each(|entry| fs::remove_file(entry.path()))?;
    }
    let mut new = NamedTempFile::new_in(folder)?;
    new.write_all(archive)?;
    new.persist(file).map(drop).map_err(|failure| failure.error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_charts_versions_are_cut_from_an_index() {
        let versions = "  api:\n  - notes: |\n      a\n\n      b\n  - version: 1.0.0\n";
        let index =
            format!("entries:\n  a:\n  - version: 2.0.0\n{versions}  web: []\ngenerated: x\n");
        assert_eq!(only_chart(&index, "api"), format!("entries:\n{versions}"));
    }

    #[test]
    fn constraints_are_read_as_helm_reads_them() {
        let versions = ["1.2.0", "1.2.9", "v1.3.0", "2.0.0", "2.1.0-rc.1"].map(String::from);
        for (wanted, chosen) in [
            ("1.2.0", "1.2.0"),
            ("1.2", "1.2.9"),
            ("1.x", "v1.3.0"),
            (">= 1.0.0 <1.3.0", "1.2.9"),
            ("~1.2.0 || ^3", "1.2.9"),
            ("1.0 - 1.3.0", "v1.3.0"),
            ("*", "2.0.0"),
            ("", "2.0.0"),
        ] {
            assert_eq!(newest(&versions, wanted).unwrap(), chosen, "{wanted}");
        }
    }
}
