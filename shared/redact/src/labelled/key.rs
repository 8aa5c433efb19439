//! Which names announce a secret.

use crate::text::{is_among, last_word, run_start};

#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    /// A person may have chosen the value, so it can look like anything.
    Password,
    Token,
    CloudKey,
    /// A plain `token` or `MAPS_KEY`, which is as often a counter, a cursor or a setting.
    Ambiguous,
    /// A plain `secret`, which in Kubernetes is more often a name than a value.
    SecretOrName,
    /// A `key` or a `session`, whose value is masked if it looks generated, and is never sure.
    Hint,
    Cookie,
    Authorization,
}

/// How names end, in lower case and without separators. The first match decides.
const LABELS: [(&[&str], Label); 9] = [
    (
        &[
            "pullsecret",
            "existingsecretkey",
            "existingsecret",
            "tlssecret",
            "certsecret",
            "csrftoken",
            "xsrftoken",
            "verificationtoken",
            "authenticitytoken",
        ],
        Label::Hint,
    ),
    (
        &[
            "password",
            "passwd",
            "passphrase",
            "passcode",
            "pwd",
            "passwort",
            "requirepass",
            "storepass",
            "keypass",
            "bindpw",
            "rootpw",
            "masterauth",
            "mnemonic",
            "seedphrase",
        ],
        Label::Password,
    ),
    (
        &["accesskey", "accountkey", "amzsignature", "googsignature"],
        Label::CloudKey,
    ),
    (
        &[
            "apikey",
            "appkey",
            "authkey",
            "secretkey",
            "privatekey",
            "signingkey",
            "encryptionkey",
            "masterkey",
            "licensekey",
            "sharedkey",
            "subscriptionkey",
            "clientkey",
            "clientsecret",
            "appsecret",
            "apisecret",
            "jwtsecret",
            "signingsecret",
            "sessionsecret",
            "sharedsecret",
            "webhooksecret",
            "consumersecret",
            "accesstoken",
            "refreshtoken",
            "authtoken",
            "apitoken",
            "bearertoken",
            "sessiontoken",
            "securitytoken",
            "privatetoken",
            "bottoken",
            "roottoken",
            "vaulttoken",
        ],
        Label::Token,
    ),
    (&["token"], Label::Ambiguous),
    (
        &["secret", "credential", "credentials", "creds"],
        Label::SecretOrName,
    ),
    (&["authorization"], Label::Authorization),
    (&["cookie", "cookies"], Label::Cookie),
    (
        &[
            "key",
            "keys",
            "auth",
            "session",
            "sessionid",
            "sessid",
            "secretid",
            "signature",
            "hmac",
            "salt",
            "pepper",
            "bearer",
            "license",
        ],
        Label::Hint,
    ),
];

/// These end too many other words to count unless they are a word of their own.
const SHORT_LABELS: [(&[&str], Label); 2] = [
    (
        &["pass", "pw", "psw", "pin", "otp", "psk", "cvv", "cvc"],
        Label::Password,
    ),
    (
        &["sid", "sig", "sess", "pat", "jwt", "seed", "tok"],
        Label::Hint,
    ),
];

/// Words that may follow a label and change nothing, as in `SECRET_KEY_BASE`.
const SUFFIXES: &[&str] = &[
    "value",
    "data",
    "base",
    "string",
    "plain",
    "raw",
    "hash",
    "hex",
    "confirm",
    "confirmation",
    "new",
    "old",
    "prod",
    "production",
    "staging",
];

/// Tokens and keys that grant nothing.
const HARMLESS: &str = "page next continuation continue pagination cursor resume sync fencing lock lease \
    idempotency cancellation request change cache partition sort primary foreign public pub host topology \
    object row shard dedup message label";

/// Every word of a text is asked about, so most are turned away by their last three letters.
const ENDINGS: [u32; 1024] = {
    const fn add(endings: &mut [u32; 1024], mut names: &[&str]) {
        while let [name, rest @ ..] = names {
            match *name.as_bytes() {
                [.., first, second, third] => endings[row(second, third)] |= 1 << (first & 31),
                [second, third] => endings[row(second, third)] = u32::MAX,
                _ => {}
            }
            names = rest;
        }
    }
    let mut endings = [0; 1024];
    let mut at = 0;
    while at < LABELS.len() {
        add(&mut endings, LABELS[at].0);
        at += 1;
    }
    add(&mut endings, SHORT_LABELS[0].0);
    add(&mut endings, SHORT_LABELS[1].0);
    add(&mut endings, SUFFIXES);
    // For `session_id`.
    add(&mut endings, &["_id", "-id"]);
    endings
};

const fn row(second: u8, third: u8) -> usize {
    (second & 31) as usize * 32 + (third & 31) as usize
}

pub const MAX_KEY: usize = 64;

#[inline]
pub fn label(name: &[u8]) -> Option<Label> {
    let name = &name[..run_start(name, name.len(), 4, |b| b.is_ascii_digit() || b == b'-')];
    let may_be_one = match *name {
        [.., first, second, third] => ENDINGS[row(second, third)] & 1 << (first & 31) != 0,
        _ => name.eq_ignore_ascii_case(b"pw"),
    };
    may_be_one.then(|| look_up(&name[name.len().saturating_sub(MAX_KEY)..]))?
}

fn without_last_word(name: &[u8]) -> &[u8] {
    let end = name.len() - last_word(name).len();
    &name[..run_start(name, end, 2, |b| !b.is_ascii_alphanumeric())]
}

fn look_up(name: &[u8]) -> Option<Label> {
    let is_one_of = |word: &[u8], words: &[&str]| {
        words
            .iter()
            .any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
    };
    let name = if is_one_of(last_word(name), SUFFIXES) {
        without_last_word(name)
    } else {
        name
    };
    let (last, qualifier) = (last_word(name), last_word(without_last_word(name)));
    // A directory, and the name of an entry in a Secret.
    match name {
        [] | b"OLDPWD" => return None,
        b"secretKey" => return Some(Label::SecretOrName),
        _ => {}
    }
    if let Some(&(_, label)) = SHORT_LABELS
        .iter()
        .find(|(words, _)| is_one_of(last, words))
    {
        let is_other = is_among(
            qualifier,
            "proxy fastcgi uwsgi grpc first second render test tests",
        ) && name != b"PROXY_PASS";
        // A lone `PASS` is a test's result.
        return (!is_other && name != b"PASS").then_some(label);
    }
    let mut buffer = [0; MAX_KEY];
    let mut length = 0;
    for byte in name.iter().filter(|byte| byte.is_ascii_alphanumeric()) {
        buffer[length] = byte.to_ascii_lowercase();
        length += 1;
    }
    let ends_with = |end: &&str| {
        let squashed = &buffer[..length];
        squashed.last() == end.as_bytes().last() && squashed.ends_with(end.as_bytes())
    };
    let row = LABELS
        .iter()
        .position(|(ends, _)| ends.iter().any(ends_with))?;
    // A variable such as `COOKIE_SECRET` holds the secret itself.
    let is_variable = !qualifier.is_empty() && !name.iter().any(u8::is_ascii_lowercase);
    match LABELS[row].1 {
        Label::Ambiguous | Label::Hint if is_among(qualifier, HARMLESS) => None,
        Label::Ambiguous | Label::SecretOrName if is_variable => Some(Label::Token),
        Label::Hint if row > 0 && is_variable && is_among(last, "key auth salt pepper") => {
            Some(Label::Ambiguous)
        }
        Label::Cookie if is_variable && !name.starts_with(b"HTTP_") => Some(Label::Ambiguous),
        label => Some(label),
    }
}

pub fn names_a_secret(name: &[u8]) -> bool {
    label(name).is_some()
}
