//! The HTTP headers whose values have parts: `Authorization` and `Cookie`.

use super::judge::{is_placeholder, judge};
use super::key::{Label, label};
use super::value::{Value, skip_blanks};
use crate::random::{Makeup, looks_generated};
use crate::scan::text_in_base64;
use crate::text::{is_among, is_base64, is_quote, run_end};
use crate::{Hit, SecretKind};

/// The credential after a scheme such as `Bearer`, which ends at `scheme_end`.
pub fn credential(text: &[u8], scheme_end: usize, is_in_header: bool) -> Option<Hit> {
    let start = skip_blanks(text, scheme_end);
    let end = run_end(text, start, |b| is_base64(b) || b"-_.~:|!@#$*".contains(&b));
    let credential = &text[start..end];
    // `realm="…"` and `Credential=…` are parameters.
    let is_parameter = credential
        .split(|&b| b == b'=')
        .skip(1)
        .any(|rest| !rest.is_empty())
        || credential.ends_with(b"=")
            && text.get(end).is_some_and(|&b| is_quote(b))
            && credential.len() < 12;
    if start == scheme_end
        || is_parameter
        || is_placeholder(credential)
        || credential.ends_with(b":")
    {
        return None;
    }
    let is_login = || text_in_base64(credential).is_some_and(|login| login.contains(':'));
    let is_sure =
        looks_generated(credential) && (is_in_header || credential.len() >= 16) || is_login();
    let makeup = Makeup::of(credential);
    let is_word = makeup.length() == credential.len() && makeup.digits == 0 && credential.len() < 8;
    (is_sure || is_in_header && !is_word).then(|| Hit {
        span: start..end,
        kind: (is_sure && !credential.contains(&b'*')).then_some(SecretKind::AuthorizationHeader),
    })
}

pub fn authorization(text: &[u8], found: &Value) -> Option<Hit> {
    let start = run_end(text, found.span.start, |b| b == b'[');
    let scheme_end = run_end(text, start, |b| b.is_ascii_alphanumeric() || b == b'-');
    let scheme = &text[start..scheme_end];
    if text.get(scheme_end) == Some(&b' ') && !looks_generated(scheme) {
        let is_known = is_among(
            scheme,
            "bearer basic token apikey api-key key ssws splunk bot negotiate ntlm",
        );
        credential(text, scheme_end, is_known)
    } else {
        judge(text, found, Label::Ambiguous)
    }
}

/// The values in a list of cookies. Any of them may be a session, whatever it is called.
pub fn cookies(text: &[u8], start: usize, hits: &mut Vec<Hit>) -> usize {
    let mut at = run_end(text, start, |b| b == b'[');
    loop {
        let name_end = run_end(&text[..text.len().min(at + 96)], at, |b| {
            b.is_ascii_alphanumeric() || b"_-.".contains(&b)
        });
        if name_end == at || text.get(name_end) != Some(&b'=') {
            return at;
        }
        let name = &text[at..name_end];
        let end = run_end(text, name_end + 1, |b| {
            !b.is_ascii_whitespace() && !b";,\"'\\".contains(&b)
        });
        let span =
            name_end + 1..end - usize::from(text[end - 1] == b']' && text[name_end + 1] != b'[');
        let value = &text[span.clone()];
        let is_setting = is_among(name, "path domain expires max-age samesite")
            || value.len() < 6
            || is_placeholder(value);
        if !is_setting
            && (label(name).is_some()
                || value.iter().any(u8::is_ascii_digit)
                || looks_generated(value))
        {
            hits.push(Hit::doubtful(span));
        }
        if text.get(end) != Some(&b';') {
            return end;
        }
        at = skip_blanks(text, end + 1);
    }
}
