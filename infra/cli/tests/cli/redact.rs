//! `redact`, on what is piped to it.

use std::{
    io::{Seek, Write},
    process::{Command, Output},
};

use serde_json::{Value, json};

fn redact(arguments: &[&str], input: &[u8]) -> Output {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).unwrap();
    file.rewind().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_stanch"));
    let output = command
        .arg("redact")
        .args(arguments)
        .stdin(file)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    output
}

#[test]
fn json_has_the_text_and_only_the_sure_findings() {
    for (input, text, findings) in [
        (&b""[..], "", json!([])),
        (
            b"db:5432 \x1b[1mpassword\x1b[0m=hunter22\n",
            "db:5432 password=[REDACTED]\n",
            json!(["Password"]),
        ),
        (
            b"caf\xe9 q7Zr2LmX9vKd4TbW8yHc3NpF",
            "caf\u{fffd} [REDACTED]",
            json!([]),
        ),
    ] {
        let printed: Value =
            serde_json::from_slice(&redact(&["-o", "json"], input).stdout).unwrap();
        assert_eq!(printed, json!({ "text": text, "findings": findings }));
    }
}

#[test]
fn plain_output_is_the_text_alone() {
    let output = redact(&[], b"password=hunter22\n");
    assert_eq!(output.stdout, b"password=[REDACTED]\n");
    assert_eq!(output.stderr, b"This would open a finding: Password\n");
}
