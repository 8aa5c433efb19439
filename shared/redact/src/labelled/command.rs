//! Passwords in the commands of database and login clients, where a letter or a keyword is the label.

use super::{
    hit,
    key::Label,
    value::{is_tag_or_status, value},
};
use crate::Hit;
use crate::text::{ends_with_ignoring_case, is_quote, run_start};

/// How far before a flag its program is looked for.
const REACH: usize = 200;

/// A flag, and the programs to which it means a password. MySQL's takes its value with no space.
const FLAGS: [(&str, &[&str]); 3] = [
    (
        "-p ",
        &[
            "sshpass",
            "docker login",
            "podman login",
            "registry login",
            "mongo",
            "mongosh",
            "mongodump",
            "mongorestore",
        ],
    ),
    (
        "-p",
        &[
            "mysql",
            "mysqladmin",
            "mysqldump",
            "mariadb",
            "mariadb-admin",
            "mariadb-dump",
        ],
    ),
    ("-a ", &["redis-cli", "valkey-cli"]),
];

pub fn short_flag(text: &[u8], gap: usize) -> Option<Hit> {
    let word = gap + 1 + usize::from(text.get(gap + 1).is_some_and(|&b| is_quote(b)));
    let (flag, _) = FLAGS.iter().find(|(flag, programs)| {
        text[word..].starts_with(flag.as_bytes()) && is_argument_of(text, gap, programs)
    })?;
    let span = value(text, word + flag.len(), None);
    let mut parts = text[span.clone()].split(|&b| b == b':');
    let is_other = text[span.clone()].starts_with(b"-") || parts.all(is_tag_or_status);
    (!is_other).then(|| hit(text, span, Label::Password))?
}

fn is_argument_of(text: &[u8], gap: usize, programs: &[&str]) -> bool {
    let start = run_start(text, gap, REACH, |b| !b"\n;|&".contains(&b));
    let is_gap = |b: u8| is_quote(b) || b" ,[(/\\".contains(&b);
    let ends = (start..=gap).filter(|&end| is_gap(text[end]));
    ends.map(|end| &text[..end]).any(|before| {
        programs
            .iter()
            .filter_map(|name| before.strip_suffix(name.as_bytes()))
            .any(|rest| {
                // In `kubectl logs -c mysql -p`, the word is another flag's value.
                let is_value =
                    matches!(rest, [.., b'-', b'a'..=b'z', b' ']) && !rest.ends_with(b"sh -c ");
                rest.last().is_none_or(|&b| is_gap(b) || b == b'\n') && !is_value
            })
    })
}

/// `IDENTIFIED BY 'x'` and `PASSWORD 'x'`, which a database quotes when the statement fails.
pub fn sql(text: &[u8], gap: usize) -> Option<Hit> {
    let before = &text[..gap];
    let is_labelled = || {
        before.ends_with(b" PASSWORD")
            || [
                "identified by",
                "_password by",
                "with password",
                "encrypted password",
            ]
            .iter()
            .any(|words| ends_with_ignoring_case(before, words))
    };
    (text[gap..].starts_with(b" '") && is_labelled())
        .then(|| hit(text, value(text, gap + 1, None), Label::Password))?
}
