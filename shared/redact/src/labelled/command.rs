//! Passwords in the commands of database and login clients, where a letter or a keyword is the label.

use std::ops::Range;

use super::headers::credential;
use super::judge::{is_object_name, is_tag_or_status, judge};
use super::key::Label;
use super::value::{Value, quote_length, skip_blanks, value};
use crate::Hit;
use crate::text::{ends_with_ignoring_case, is_among, is_quote, run_end, run_start};

/// How far before a flag its program is looked for.
const REACH: usize = 200;

/// A flag, and the programs to which it means a password.
const FLAGS: [(&[u8], &str); 4] = [
    (
        b"-p",
        "sshpass login mongo mongosh mongodump mongorestore cqlsh cypher-shell rabbitmqadmin",
    ),
    (b"-P", "sqlcmd bcp mosquitto_pub mosquitto_sub ipmitool"),
    (b"-a", "redis-cli valkey-cli"),
    (b"-w", "ldapsearch ldapadd ldapmodify ldapwhoami"),
];
/// These take the password joined to `-p`.
const MYSQL: &str = "mysql mysqladmin mysqldump mariadb mariadb-admin mariadb-dump";

/// A quick test that spares most words a call of `find`.
pub fn may_start(word: &[u8]) -> bool {
    matches!(
        word,
        [b'-', b'p' | b'P' | b'a' | b'w' | b'u' | b'U', ..]
            | b"--user"
            | b"by"
            | b"BY"
            | b"Basic"
            | b"basic"
    )
}

pub fn find(text: &[u8], word: &Range<usize>) -> Option<Hit> {
    let next = word.end + quote_length(&text[word.end..]);
    let next = run_end(text, next, |b| b" ,".contains(&b));
    let start = match &text[word.clone()] {
        b"Basic" | b"basic" => return credential(text, word.end, false),
        b"by" | b"BY" => return statement(text, word),
        b"-u" | b"-U" | b"--user" => return user_and_password(text, next),
        [b'-', b'p', ..]
            if text.get(word.start + 2) != Some(&b' ')
                && is_argument_of(text, word.start, MYSQL) =>
        {
            word.start + 2
        }
        flag => {
            let (_, programs) = FLAGS.iter().find(|(known, _)| *known == flag)?;
            (next > word.end && is_argument_of(text, word.start, programs)).then_some(next)?
        }
    };
    let found = value(text, start, None);
    let password = &text[found.span.clone()];
    let is_other =
        password.starts_with(b"-") || password.split(|&b| b == b':').all(is_tag_or_status);
    (!is_other).then(|| judge(text, &found, Label::Password))?
}

fn is_argument_of(text: &[u8], flag: usize, programs: &str) -> bool {
    let is_gap = |b: &u8| is_quote(*b) || b" ,[(/\\".contains(b);
    let command = &text[run_start(text, flag, REACH, |b| !b"\n;|&".contains(&b))..flag];
    let mut earlier: [&[u8]; 2] = [b"", b""];
    command.last().is_some_and(is_gap)
        && command
            .split(is_gap)
            .filter(|word| !word.is_empty())
            .any(|word| {
                // In `kubectl logs -c mysql -p`, the word is another flag's value.
                let is_value =
                    matches!(earlier[1], [b'-', b'a'..=b'z']) && !earlier[0].ends_with(b"sh");
                earlier = [earlier[1], word];
                !is_value && is_among(word, programs)
            })
}

/// curl's `-u user:password` and Samba's `-U user%password`, but not Docker's `-u app:app`.
fn user_and_password(text: &[u8], start: usize) -> Option<Hit> {
    let pair = value(text, start, None).span;
    let separator = text[pair.clone()].iter().position(|b| b":%".contains(b))?;
    let span = pair.start + separator + 1..pair.end;
    let password = &text[span.clone()];
    let is_group = is_object_name(password) && !is_argument_of(text, start, "curl");
    let is_other = password.starts_with(b"//") || is_tag_or_status(password) || is_group;
    (!is_other).then(|| {
        judge(
            text,
            &Value {
                span,
                is_quoted: true,
            },
            Label::Password,
        )
    })?
}

/// `IDENTIFIED BY 'x'` and `PASSWORD 'x'`, which a database quotes when the statement fails, and
/// Redis's `AUTH x` and `requirepass x`.
pub fn statement(text: &[u8], word: &Range<usize>) -> Option<Hit> {
    let ends_with = |words: &[&str]| {
        words
            .iter()
            .any(|words| ends_with_ignoring_case(&text[..word.end], words))
    };
    let start = skip_blanks(text, word.end + quote_length(&text[word.end..]));
    let name = &text[word.clone()];
    let is_directive = ends_with(&[
        "identified by",
        "requirepass",
        "masterauth",
        "bindpw",
        "rootpw",
    ]);
    let takes_string = name == b"PASSWORD"
        || name == b"AUTH"
        || ends_with(&["_password by", "with password", "encrypted password"]);
    if !is_directive && !takes_string || !text[..start].ends_with(b" ") {
        return None;
    }
    let found = value(text, start, None);
    let is_mixed = super::looks_like_password(&text[found.span.clone()]);
    let is_value =
        found.is_quoted || is_mixed && name != b"password" || is_directive && name != b"by";
    let hit = is_value.then(|| judge(text, &found, Label::Password))??;
    // In lower case, `identified by` is English too.
    Some(if name == b"by" {
        Hit::doubtful(hit.span)
    } else {
        hit
    })
}
