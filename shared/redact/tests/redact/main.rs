//! Secrets are put together at run time, so that no scanner takes this file for a leak.

mod corpus;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stanch_redact::SecretKind::{
    ApiToken, AuthorizationHeader, CardNumber, ChatToken, CloudKey, GitToken, Jwt, Password,
    PrivateKey, UrlPassword, WebhookUrl,
};
use stanch_redact::{MASK, Redacted, SecretKind};

fn random(length: usize) -> String {
    "q7Zr2LmX9vKd4TbW".chars().cycle().take(length).collect()
}

fn pem(edge: &str) -> String {
    format!("-----{edge} RSA {} KEY-----", "PRIVATE")
}

/// Checks that `secret`, put at the `§` of `template`, is all that gets masked.
#[track_caller]
fn assert_masks(template: &str, secret: &str, kind: SecretKind) {
    let (redacted, kinds) = Redacted::scan(template.replace('§', secret));
    assert_eq!(redacted.as_str(), template.replace('§', MASK));
    assert_eq!(kinds, [kind], "{template}");
}

/// The same, for what may be no secret and so opens no finding.
#[track_caller]
fn assert_masks_silently(template: &str, secret: &str) {
    let (redacted, kinds) = Redacted::scan(template.replace('§', secret));
    assert_eq!(redacted.as_str(), template.replace('§', MASK));
    assert_eq!(kinds, [], "{template}");
}

#[test]
fn only_the_secret_goes_from_under_layers_of_escapes() {
    for template in [
        r#"{"a":"{\"b\":\"{\\\"password\\\":\\\"§\\\"}\"}"}"#,
        "next=%2Fa%253Fpassword%253D§%2526user%253Dbob",
        "é{&quot;password&quot;:&quot;§&quot;}é",
        r"\u001b[36mpassword\u001b[0m=\u001b[1m§\u001b[0m host=db",
        r"first\npassword=§\nhost=db",
    ] {
        assert_masks(template, "hunter22", Password);
    }
}

#[test]
fn base64_is_a_finding_only_if_it_holds_a_secret() {
    use base64::{Engine, engine::general_purpose::STANDARD};
    let login = STANDARD.encode(r#"{"user":"ci","password":"hunter22"}"#);
    assert_masks("read § twice", &login, Password);
    assert_masks_silently("read § twice", &STANDARD.encode("the quick brown fox"));
}

#[test]
fn what_looks_random_is_masked_with_no_label_and_no_finding() {
    assert_masks_silently("db:5432 refused § for DB_USER", &random(24));
    assert_masks_silently("GET https://shop.example.com/reset/§ failed", &random(24));
}

#[test]
fn terminal_codes_go_and_hide_nothing() {
    for (raw, plain) in [
        ("\x1b[1;31mpass\x1b[0mword=hunter22", "password=[REDACTED]"),
        ("\x1b]0;title\x07ready", "ready"),
        ("\x1b]8;;https://a\x1b\\link\x1b]8;;\x1b\\ é", "link é"),
        ("\x1b]0;never ended\nnext\tline", "\nnext\tline"),
        ("pass\u{feff}word=\0hunter22", "password=[REDACTED]"),
    ] {
        assert_eq!(Redacted::new(raw).as_str(), plain);
    }
}

#[test]
fn tokens_are_known_by_their_shape_wherever_they_stand() {
    let jwt = format!(
        "ey{}.ey{}.{}",
        "JhbGciOiJSUzI1NiJ9",
        random(400),
        random(86)
    );
    let tokens = [
        (format!("AK{}{}", "IA", random(16).to_uppercase()), CloudKey),
        (format!("AI{}{}", "za", random(35)), CloudKey),
        (format!("gh{}_{}", 'p', random(36)), GitToken),
        (format!("gh{}_12345_{jwt}-_{}", 's', random(9)), GitToken),
        (
            format!("github_{}_{}_{}", "pat", random(22), random(59)),
            GitToken,
        ),
        (format!("gl{}-{}", "pat", random(20)), GitToken),
        (format!("xo{}-1234-5678-{}", "xb", random(24)), ChatToken),
        (format!("sk-{}-{}", "proj", random(48)), ApiToken),
        (jwt, Jwt),
    ];
    for (token, kind) in tokens {
        for template in [
            "§",
            "using §.",
            "é\"§\"é",
            "line\\n§ next",
            "a%20§",
            "\\u001b[31m§",
        ] {
            assert_masks(template, &token, kind);
        }
    }
}

#[test]
fn passwords_are_known_by_their_label() {
    for template in [
        "password=§",
        "login failed user=bob password=§ host=db",
        "PGPASSWORD=§ psql",
        "DB_PASS=§",
        "password = §",
        "Server=db;Pwd=§;Database=shop",
        "jdbc:mysql://db/shop?password=§&ssl=true",
        r#"{"user":"bob","password":"§"}"#,
        r#"{"msg":"{\"password\": \"§\"}"}"#,
        "{'password': '§'}",
        "db:\r\n  password: §\r\n  host: db",
        "password: |\n  §\nhost: db",
        "connecting with password: §",
        "{User:bob Password:§ Host:db}",
        "- name: DB_PASSWORD\n  value: §\n",
        r#"{"name":"DB_PASSWORD","value":"§"}"#,
        "mysql --password § --host db",
        "mysql --password=§",
        r#"["--db-password", "§"]"#,
        "- --password\n- §\n",
        "+ /usr/bin/mysqldump -h db -u shop -p§ shop",
        "sh -c mysqladmin ping -p'§'",
        r#"["mysql", "-uroot", "-p§"]"#,
        "sshpass -p § ssh -p 2222 backup",
        "docker login -u ci -p § registry.example.com",
        "redis-cli -h cache -a § ping",
        "CREATE USER 'shop'@'%' IDENTIFIED BY '§';",
        "STATEMENT:  ALTER ROLE shop WITH LOGIN PASSWORD '§'",
        "<server><id>a</id><password>§</password></server>",
        "<wsse:Password><![CDATA[§]]></wsse:Password>",
    ] {
        for secret in ["hunter2", "p@ß/w0rd!#&", &random(700)] {
            if !(template.contains('?') && secret.contains('&')) {
                assert_masks(template, secret, Password);
            }
        }
        assert_masks_silently(template, "swordfish");
    }
    assert_masks_silently("password=\"§\" next", r#"two \" words"#);
    assert_masks_silently("  password: §\nnext", "correct horse battery");
    assert_masks_silently("serve --password \"§\" --port 80", "two words");
}

#[test]
fn other_labelled_secrets_are_masked() {
    let secret = random(40);
    for (template, kind) in [
        ("aws_secret_access_key = §", CloudKey),
        ("AccountName=a;AccountKey=§;EndpointSuffix=b", CloudKey),
        (
            "https://a.blob.core.windows.net/c?sv=1&sig=§&sp=r",
            CloudKey,
        ),
        ("rejected token: § at login", ApiToken),
        ("X-Api-Key: §", ApiToken),
        ("curl -u bob:§ https://web", Password),
        ("client_secret=§&scope=a", ApiToken),
        ("secret: §", ApiToken),
        (r#"{"auths":{"r":{"auth":"§"}}}"#, ApiToken),
        ("Authorization: Bearer §", AuthorizationHeader),
        ("authorization: token §", AuthorizationHeader),
        ("map[Authorization:[Basic §]]", AuthorizationHeader),
        ("sent bearer § twice", AuthorizationHeader),
        ("https://§@git.example.com/a/b", UrlPassword),
        (
            "Post \"https://hooks.slack.com/services/§\": EOF",
            WebhookUrl,
        ),
        ("https://discord.com/api/webhooks/§", WebhookUrl),
    ] {
        assert_masks(template, &secret, kind);
    }
    assert_masks(
        "rejected § twice",
        &format!("abc8{}{}", "Q~", random(34)),
        CloudKey,
    );
    assert_masks_silently("COOKIE_SECRET=§", "swordfish");
}

#[test]
fn passwords_in_urls_go_and_the_host_stays() {
    for secret in ["hunter2", "p@ss", "a/b#c", "12345"] {
        for template in [
            "dial postgres://app:§@db:5432/shop failed",
            "redis://:§@cache",
            "app:§@tcp(db:3306)/shop",
        ] {
            assert_masks(template, secret, UrlPassword);
        }
    }
}

#[test]
fn a_private_key_goes_even_when_cut_off() {
    let body = format!("{0}\nlog: {0}", random(64));
    assert_masks(
        "a § b",
        &format!("{}\n{body}\n{}", pem("BEGIN"), pem("END")),
        PrivateKey,
    );
    assert_masks("a §", &format!("{}\\n{body}", pem("BEGIN")), PrivateKey);
    assert_masks("§ b", &format!("{body}\n{}", pem("END")), PrivateKey);
    assert!(
        Redacted::scan(format!("expected {} at line 1", pem("BEGIN")))
            .1
            .is_empty()
    );
}

#[test]
fn card_numbers_need_an_issuer_and_a_check_digit() {
    for separator in ["", " ", "-"] {
        assert_masks(
            "card § declined",
            &["4111", "1111", "1111", "1111"].join(separator),
            CardNumber,
        );
        assert_masks(
            "paid §.",
            &["3782", "822463", "10005"].join(separator),
            CardNumber,
        );
        assert!(
            Redacted::scan(["4111", "1111", "1111", "1112"].join(separator))
                .1
                .is_empty()
        );
    }
    let number = format!("4{}", "1".repeat(15));
    for template in ["§ bytes", "0.§", "trace_id=§", "pod-§", "a§f"] {
        assert!(
            Redacted::scan(template.replace('§', &number)).1.is_empty(),
            "{template}"
        );
    }
}

#[test]
fn ordinary_messages_stay_as_they_are() {
    let changed: Vec<_> = include_str!("ordinary.txt")
        .lines()
        .filter(|line| Redacted::new(line).as_str() != *line)
        .map(Redacted::new)
        .collect();
    assert!(changed.is_empty(), "{changed:#?}");
}

#[test]
fn reading_json_redacts() {
    let read: Redacted = serde_json::from_str("\"password=hunter2\"").unwrap();
    assert_eq!(
        serde_json::to_string(&read).unwrap(),
        "\"password=[REDACTED]\""
    );
}

#[test]
fn long_runs_of_near_misses_are_scanned_to_the_end() {
    for unit in [
        "eyJ-",
        "sk-",
        "token:",
        "secret=a/",
        "://",
        "a://@",
        " ",
        "4111 ",
        "password=${",
        "--token ",
    ] {
        let text = format!(
            "{}\n\ncard 4{}",
            unit.repeat(100_000 / unit.len()),
            "1".repeat(15)
        );
        assert!(Redacted::new(text).ends_with(MASK), "{unit}");
    }
}

fn awkward_text() -> impl Strategy<Value = String> {
    let mut pieces: Vec<String> =
        "password|token|secret|--|=|:| |\n|\"|'|\\|é|://|@|/|,|&|Bearer |eyJ|.|4111|1111|[REDACTED]|@tcp(|name|value|x|-|>|<|%22|%3D|&quot;|\\n|\\u001b[|\x1b|[|]|{|}|(|)|;|Cookie| is |Some|key|-p|mysql |hunter22|“|_|authorization"
            .split('|')
            .map(String::from)
            .collect();
    pieces.extend([random(20), pem("BEGIN"), pem("END"), "é".repeat(130)]);
    prop::collection::vec(prop::sample::select(pieces), 0..24).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn redacted_text_is_unchanged_by_redaction_even_when_truncated(text in awkward_text(), limit in 0..200usize) {
        let once = Redacted::new(text);
        prop_assert_eq!(Redacted::scan(&once), (once.clone(), vec![]));
        let short = once.truncated(limit);
        prop_assert!(short.len() <= limit && once.starts_with(short.as_str()));
        prop_assert_eq!(Redacted::new(&short), short);
    }
}
