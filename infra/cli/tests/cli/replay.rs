//! `replay`, on dumps as people save them.

use std::{
    io::Write,
    process::{Command, Output},
};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

const KILLED_POD: &str = "
apiVersion: v1
kind: Pod
metadata:
  name: web-7d9f8b6c54-x2k9p
  namespace: shop
  creationTimestamp: null
  labels: {canary: 'no'}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-7d9f8b6c54, controller: true}]
status:
  phase: Running
  resources: {limits: {memory: 128Mi}}
  containerStatuses:
    - name: app
      ready: true
      restartCount: 1
      state: {running: {startedAt: 2026-03-01T09:59:01Z}}
      lastState: {terminated: {reason: OOMKilled, exitCode: 137, finishedAt: 2026-03-01T09:59:00Z}}
";
const EVENTS: &str = "
apiVersion: v1
kind: EventList
items:
  - metadata: {name: a, namespace: shop}
    type: Warning
    reason: BackOff
    message: Back-off restarting failed container app in pod web-7d9f8b6c54-x2k9p
    involvedObject: {kind: Pod, namespace: shop, name: web-7d9f8b6c54-x2k9p}
    count: 3
    lastTimestamp: 2026-03-01T10:00:00Z
  - metadata: {name: b, namespace: shop}
    type: Warning
    reason: FailedScheduling
    note: '0/3 nodes are available: 3 Insufficient cpu.'
    regarding: {kind: Pod, namespace: shop, name: db-0}
    series: {count: 4}
";

fn replay(files: &[&[u8]], more: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_stanch"));
    command.arg("replay").args(more);
    for (number, content) in files.iter().enumerate() {
        let path = folder.path().join(number.to_string());
        std::fs::write(&path, content).unwrap();
        command.arg(path);
    }
    command.output().unwrap()
}

fn rows(files: &[&[u8]], more: &[&str]) -> Value {
    let output = replay(files, &[&["-o", "json"], more].concat());
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

fn yaml() -> String {
    format!("# Saved on Sunday.\n---{KILLED_POD}---{EVENTS}---\n")
}

fn opens(rows: &Value) -> Value {
    let rows = rows.as_array().unwrap().iter();
    rows.map(|row| {
        json!([
            row["subject"]["name"],
            row["reason"],
            row["count"],
            row["opens"]
        ])
    })
    .collect()
}

#[test]
fn a_dump_gives_the_same_rows_however_it_was_saved() {
    let expected = rows(&[yaml().as_bytes()], &[]);
    assert_eq!(
        opens(&expected),
        json!([
            ["web", "OOMKilled", 1, true],
            ["db-0", "FailedScheduling", 4, false]
        ])
    );

    let [pod, events] =
        [KILLED_POD, EVENTS].map(|text| serde_saphyr::from_str::<Value>(text).unwrap());
    let mut items = vec![pod.clone()];
    for mut event in events["items"].as_array().unwrap().clone() {
        event["kind"] = "Event".into();
        items.push(event);
    }
    let list = format!(
        "{:#}\n",
        json!({ "apiVersion": "v1", "kind": "List", "items": items })
    );
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
    zipped.write_all(list.as_bytes()).unwrap();
    for saved in [
        list.clone().into_bytes(),
        windows(&list).into_bytes(),
        windows(&yaml()).into_bytes(),
        windows(&list)
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        format!("{pod}\n{events}\n{events}").into_bytes(),
        json!(items).to_string().into_bytes(),
        zipped.finish().unwrap(),
    ] {
        assert_eq!(rows(&[&saved], &[]), expected);
    }
    assert_eq!(
        rows(&[KILLED_POD.as_bytes(), EVENTS.as_bytes()], &[]),
        expected
    );
}

#[test]
fn a_policy_and_the_time_of_the_dump_change_what_opens() {
    let policy = "{apiVersion: stanch.dev/v1alpha1, kind: DetectionPolicy, metadata: {name: p}, spec: {ignore: [{name: web}]}}";
    let later = rows(&[yaml().as_bytes()], &["--at", "2026-04-01T00:00:00Z"]);
    for rows in [rows(&[yaml().as_bytes(), policy.as_bytes()], &[]), later] {
        assert!(
            rows.as_array()
                .unwrap()
                .iter()
                .all(|row| row["opens"] == false),
            "{rows}"
        );
    }
    assert_eq!(rows(&[br#"{"kind": "List", "items": []}"#], &[]), json!([]));
}

#[test]
fn what_is_no_dump_is_refused_in_one_line_that_names_the_cause() {
    for (content, cause) in [
        ("", "it is empty"),
        ("# only a comment\n", "it is empty"),
        (r#"{"kind": "List", "items": [{"kind": "#, "cut short"),
        (r#"{"kind": "List" "items": []}"#, "not valid JSON"),
        (
            "NAMESPACE   NAME   READY\nshop   web   0/1\n",
            "no Kubernetes objects",
        ),
        (r#"{"name": "package"}"#, "no Kubernetes objects"),
        ("kind: List\nitems: [\n- a", "neither JSON nor YAML"),
    ] {
        let output = replay(&[content.as_bytes()], &[]);
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            said.lines().count() == 1 && said.contains(cause),
            "{content}: {said}"
        );
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    }
}

#[test]
fn one_garbled_object_is_named_and_the_rest_are_replayed() {
    let garbled = "{kind: List, items: [{kind: Pod, metadata: {name: odd}, status: 7}]}";
    let output = replay(&[yaml().as_bytes(), garbled.as_bytes()], &[]);
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("skipped the object named \"odd\"")
    );
    assert!(
        String::from_utf8(output.stdout)
            .unwrap()
            .ends_with("Symptoms: 2. Incidents: 1.\n")
    );
}

#[test]
fn a_file_past_the_size_limit_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 36).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_stanch"));
    let output = command.arg("replay").arg(file.path()).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(said.contains("it is over 1 GiB"), "{said}");
}
