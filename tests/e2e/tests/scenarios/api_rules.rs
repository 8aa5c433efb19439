//! What the real API server accepts, refuses and fills in, rule by rule.

use anyhow::Result;
use kube::{
    api::{Patch, PatchParams, PostParams},
    core::Request,
};
use serde_json::{Value, json};
use stanch_e2e::{World, merge_json, raise};

const UID: &str = "0a1b2c3d-0000-4000-8000-000000000001";

/// A field (a JSON pointer), the values accepted there, and those refused with a message that holds the text.
struct Rule(&'static str, Value, Value, &'static str);

/// One kind's collection, and its smallest valid object.
struct Kind<'a> {
    world: &'a World,
    requests: Request,
    object: Value,
}

impl<'a> Kind<'a> {
    fn new(world: &'a World, collection: &str, kind: &str, spec: &Value) -> Self {
        let object = json!({ "apiVersion": "stanch.dev/v1alpha1", "kind": kind, "metadata": { "name": "default" }, "spec": spec });
        Self {
            world,
            requests: Request::new(format!("/apis/stanch.dev/v1alpha1/{collection}")),
            object,
        }
    }

    async fn create(&self, object: &Value, dry_run: bool) -> Result<Value> {
        let request = self.requests.create(
            &PostParams {
                dry_run,
                field_manager: None,
            },
            serde_json::to_vec(object)?,
        )?;
        Ok(self.world.api.send(request).await?)
    }

    async fn patch(&self, subresource: &str, patch: &Value, dry_run: bool) -> Result<Value> {
        let params = PatchParams {
            dry_run,
            ..PatchParams::default()
        };
        let request = match subresource {
            "" => self
                .requests
                .patch("default", &params, &Patch::Merge(patch))?,
            _ => self.requests.patch_subresource(
                subresource,
                "default",
                &params,
                &Patch::Merge(patch),
            )?,
        };
        Ok(self.world.api.send(request).await?)
    }

    /// Tries each value in a new object or, under /status, in the stored one.
    async fn check(&self, rules: &[Rule]) -> Result<()> {
        let mut faults = Vec::new();
        for Rule(field, accepted, refused, complaint) in rules {
            let values = |list: &Value, accept| {
                list.as_array()
                    .into_iter()
                    .flatten()
                    .map(move |value| (value.clone(), accept))
                    .collect::<Vec<_>>()
            };
            for (value, accept) in [values(accepted, true), values(refused, false)].concat() {
                let mut object = self.object.clone();
                let (parent, key) = field.rsplit_once('/').unwrap();
                merge_json(object.pointer_mut(parent).unwrap(), &json!({ key: value }));
                let outcome = match object
                    .get("status")
                    .filter(|_| field.starts_with("/status"))
                {
                    Some(status) => {
                        self.patch("status", &json!({ "status": status }), true)
                            .await
                    }
                    None => self.create(&object, true).await,
                };
                match outcome {
                    Ok(_) if accept => {}
                    Err(error) if !accept && error.to_string().contains(complaint) => {}
                    other => faults.push(format!(
                        "{field} = {value}: {:?}",
                        other.map(|_| "accepted").map_err(|error| error.to_string())
                    )),
                }
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
        Ok(())
    }
}

fn long(length: usize) -> String {
    "a".repeat(length)
}

fn names(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("n{index}")).collect()
}

fn target(api_version: &str, kind: &str) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "namespace": "shop", "name": "checkout", "uid": UID })
}

fn digest() -> String {
    format!("sha256:{}", long(64))
}

#[tokio::test]
#[rustfmt::skip]
async fn the_api_server_enforces_the_rules_of_an_incident() -> Result<()> {
    let world = World::empty().await?;
    let spec = json!({ "fingerprint": digest(), "subject": target("apps/v1", "Deployment"), "reason": "OOMKilled" });
    let mut kind = Kind::new(&world, "namespaces/shop/incidents", "Incident", &spec);
    kind.check(&[
        Rule("/spec", json!([]), json!([null]), "spec"),
        Rule("/spec/fingerprint", json!([]), json!([null, "sha256:abc", long(64), digest().to_uppercase()]), "fingerprint"),
        Rule("/spec/reason", json!([long(128)]), json!([null, "", long(129)]), "reason"),
        Rule("/spec/type", json!(["Normal", "Warning"]), json!(["Error"]), "type"),
        Rule("/spec/reportingController", json!([long(253)]), json!([long(254)]), "reportingController"),
        Rule("/spec/symptom", json!([long(1024)]), json!([long(1025)]), "symptom"),
        Rule("/spec/subject", json!([]), json!([null]), "subject"),
        Rule("/spec/subject/apiVersion", json!(["v1", "keda.sh/v1alpha1", "a-b.example.com/v2beta3"]), json!([null, "apps", "Apps/v1", "apps/v1gamma1"]), "apiVersion"),
        Rule("/spec/subject/kind", json!(["Pod2"]), json!([null, "pod", "A-B", format!("A{}", long(63))]), "kind"),
        Rule("/spec/subject/namespace", json!([null, long(63)]), json!(["Shop", "a.b", long(64)]), "namespace"),
        Rule("/spec/subject/name", json!(["node-1.example.com", long(253)]), json!([null, "", "a..b", "-a", long(254)]), "name"),
        Rule("/spec/subject/uid", json!([null]), json!(["1234", UID.to_uppercase()]), "uid"),
    ]).await?;

    let stored = kind.create(&kind.object, false).await?;
    assert_eq!((&stored["spec"]["type"], &stored["status"]["phase"]), (&json!("Warning"), &json!("Detected")));
    let edit = kind.patch("", &json!({ "spec": { "reason": "Other" } }), false).await;
    assert!(edit.unwrap_err().to_string().contains("spec is immutable"));
    kind.object["status"] = json!({});
    let condition = json!({ "type": "A", "status": "True", "reason": "B", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z" });
    kind.check(&[
        Rule("/status/phase", json!(["Suppressed"]), json!(["Open"]), "phase"),
        Rule("/status/count", json!([0]), json!([-1]), "count"),
        Rule("/status/firstSeen", json!(["2026-01-01T00:00:00Z"]), json!(["yesterday"]), "firstSeen"),
        Rule("/status/analysisRecords", json!([names(20), [long(256)]]), json!([names(21), [""], [long(257)]]), "analysisRecords"),
        Rule("/status/remediationRequests", json!([names(20)]), json!([names(21), ["A"], [long(64)]]), "remediationRequests"),
        Rule("/status/conditions", json!([[condition]]), json!([[condition, condition]]), "Duplicate"),
    ]).await
}

#[tokio::test]
#[rustfmt::skip]
async fn the_api_server_enforces_the_rules_of_a_policy() -> Result<()> {
    let world = World::empty().await?;
    let memory = json!({ "type": "SetContainerMemoryLimit", "setContainerMemoryLimit": { "min": "64Mi", "max": "2Gi" } });
    let keda = json!({ "type": "AdjustKedaMaxReplicas", "adjustKedaMaxReplicas": { "max": 10 } });
    let spec = json!({ "targets": { "namespaces": ["shop"] }, "actions": [memory, keda], "gitOps": { "repositoryRef": "gitops", "allowedPaths": ["apps/**"] } });
    let kind = Kind::new(&world, "remediationpolicies", "RemediationPolicy", &spec);
    let both = json!({ "type": "AdjustKedaMaxReplicas", "adjustKedaMaxReplicas": { "max": 1 }, "setContainerMemoryLimit": memory["setContainerMemoryLimit"] });
    kind.check(&[
        Rule("/metadata/name", json!([long(63)]), json!([long(64)]), "at most 63 characters"),
        Rule("/spec/requestNamespaces", json!([names(16)]), json!([[], names(17), ["a", "a"], ["*"]]), "requestNamespaces"),
        Rule("/spec/targets", json!([]), json!([null]), "targets"),
        Rule("/spec/targets/namespaces", json!([names(64)]), json!([null, [], names(65), ["a", "a"], ["*"]]), "namespaces"),
        Rule("/spec/targets/objectSelector", json!([{ "matchLabels": { "a": "b" } }]), json!(["a=b"]), "objectSelector"),
        Rule("/spec/approval", json!(["Required", "Optional"]), json!(["Never"]), "approval"),
        Rule("/spec/actions", json!([]), json!([null, [], [memory, memory], [{ "type": "DeletePod" }]]), "actions"),
        Rule("/spec/actions", json!([[{ "type": "RollbackImage", "rollbackImage": {} }, { "type": "AdjustHpaMaxReplicas", "adjustHpaMaxReplicas": { "max": 5 } }]]),
            json!([[both], [{ "type": "AdjustKedaMaxReplicas" }], [{ "type": "SetContainerMemoryLimit" }], [{ "type": "RollbackImage" }]]), "if and only if"),
        Rule("/spec/actions/0/setContainerMemoryLimit/min", json!(["1Mi", "0.5Gi", "1.2Gi", "2Gi", 1_048_576]), json!([null, "1023Ki", "3Gi", "64MB", "-1Gi"]), "min"),
        Rule("/spec/actions/0/setContainerMemoryLimit/max", json!(["1Ti", "1.5Gi", "1G"]), json!([null, "1099511627777", "63Mi"]), "max"),
        Rule("/spec/actions/0/setContainerMemoryLimit/maxIncreasePercent", json!([1, 1000]), json!([0, 1001]), "maxIncreasePercent"),
        Rule("/spec/actions/0/setContainerMemoryLimit/maxDecreasePercent", json!([0, 90]), json!([-1, 91]), "maxDecreasePercent"),
        Rule("/spec/actions/1/adjustKedaMaxReplicas/min", json!([1, 10]), json!([0, 11]), "min"),
        Rule("/spec/actions/1/adjustKedaMaxReplicas/max", json!([1, 1000]), json!([null, 0, 1001]), "max"),
        Rule("/spec/actions/1/adjustKedaMaxReplicas/maxIncreasePercent", json!([1, 1000]), json!([0, 1001]), "maxIncreasePercent"),
        Rule("/spec/actions/1/adjustKedaMaxReplicas/maxDecreasePercent", json!([0, 90]), json!([-1, 91]), "maxDecreasePercent"),
        Rule("/spec/gitOps", json!([]), json!([null]), "gitOps"),
        Rule("/spec/gitOps/repositoryRef", json!([]), json!([null, "", "Git_Ops"]), "repositoryRef"),
        Rule("/spec/gitOps/allowedPaths", json!([["apps/*/prod/**/*.yaml"], names(32)]),
            json!([null, [], names(33), ["a", "a"], ["**"], ["*/a"], ["/a"], ["a/.git/*"], ["a/-b"], ["a/b..c"], [long(513)]]), "allowedPaths"),
    ]).await?;

    let filled = &kind.create(&kind.object, true).await?["spec"];
    assert_eq!((&filled["requestNamespaces"], &filled["approval"]), (&json!(["stanch-system"]), &json!("Required")));
    assert_eq!(filled["actions"][0]["setContainerMemoryLimit"], json!({ "min": "64Mi", "max": "2Gi", "maxIncreasePercent": 50, "maxDecreasePercent": 0 }));
    assert_eq!(filled["actions"][1]["adjustKedaMaxReplicas"], json!({ "min": 1, "max": 10, "maxIncreasePercent": 50, "maxDecreasePercent": 0 }));
    Ok(())
}

fn request_spec() -> Value {
    json!({
        "incidentRef": { "name": "checkout-1", "uid": UID }, "targetRef": target("apps/v1", "Deployment"),
        "policyRef": "shop", "action": raise("256Mi", "384Mi")["action"], "verification": {},
    })
}

#[tokio::test]
#[rustfmt::skip]
async fn the_api_server_enforces_the_rules_of_a_request() -> Result<()> {
    let world = World::empty().await?;
    let kind = Kind::new(&world, "namespaces/shop/remediationrequests", "RemediationRequest", &request_spec());
    let other = |r#type: &str, member: &str, parameters: Value, target: Value| {
        json!({ "targetRef": target, "action": { "type": r#type, "setContainerMemoryLimit": null, member: parameters } })
    };
    let keda = |previous, desired, target| other("AdjustKedaMaxReplicas", "adjustKedaMaxReplicas", json!({ "previousValue": previous, "desiredValue": desired }), target);
    let hpa = |target| other("AdjustHpaMaxReplicas", "adjustHpaMaxReplicas", json!({ "previousValue": 2, "desiredValue": 3 }), target);
    let image = |desired, target| other("RollbackImage", "rollbackImage", json!({ "container": "app", "previous": "a:2", "desired": desired }), target);
    let (scaled, deployment) = (|| target("keda.sh/v1alpha1", "ScaledObject"), || target("apps/v1", "Deployment"));
    kind.check(&[
        Rule("/spec/incidentRef", json!([]), json!([null, { "name": null }, { "uid": null }, { "uid": "1" }, { "name": "A" }]), "incidentRef"),
        Rule("/spec/targetRef/uid", json!([]), json!([null]), "targetRef.uid is required"),
        Rule("/spec/targetRef/namespace", json!([]), json!([null]), "targetRef.namespace is required"),
        Rule("/spec/targetRef", json!([target("apps/v1", "StatefulSet"), target("apps/v1", "DaemonSet"), target("batch/v1", "CronJob")]),
            json!([target("v1", "Pod"), target("apps/v1beta1", "Deployment"), scaled()]), "can only target"),
        Rule("/spec", json!([keda(1, 1000, scaled()), hpa(target("autoscaling/v2", "HorizontalPodAutoscaler")), image("a:1@sha256:0a", deployment())]),
            json!([keda(1, 2, deployment()), keda(1, 2, target("other.io/v1", "ScaledObject")), hpa(scaled()), image("a:1", scaled())]), "can only target"),
        Rule("/spec", json!([]), json!([keda(2, 2, scaled()), keda(2, 0, scaled()), keda(2, 1001, scaled()), image("a:2", deployment()), image("a:1\nb: c", deployment())]), "desired"),
        Rule("/spec", json!([]), json!([keda(0, 2, scaled()), keda(1001, 2, scaled())]), "previousValue"),
        Rule("/spec/mode", json!(["GitOps"]), json!(["Direct"]), "mode"),
        Rule("/spec/policyRef", json!([long(63)]), json!([null, "a.b", long(64)]), "policyRef"),
        Rule("/spec/action", json!([]), json!([{ "setContainerMemoryLimit": null }, { "adjustKedaMaxReplicas": { "previousValue": 1, "desiredValue": 2 } }]), "if and only if"),
        Rule("/spec/action/setContainerMemoryLimit/container", json!([]), json!([null, "", "App"]), "container"),
        Rule("/spec/action/setContainerMemoryLimit/previous", json!(["1Mi", "1Ti", "0.5Gi"]), json!([null, "1048575", "1025Gi", "lots"]), "previous"),
        Rule("/spec/action/setContainerMemoryLimit/desired", json!(["1.5Gi", "1.2Gi", "1G", "129e6", 536_870_912]), json!([null, "512m", "2Ti", "256Mi", "0.25Gi", 268_435_456]), "desired"),
        Rule("/spec/action/setContainerMemoryLimit", json!([{ "previousRequest": "0.25Gi", "desiredRequest": "384Mi" }]),
            json!([{ "desiredRequest": "384Mi" }, { "previousRequest": "256Mi", "desiredRequest": "1Ti" }]), "previousRequest"),
        Rule("/spec/verification/stableFor", json!(["1m", "90s", "9m59s"]), json!(["59s", "10m", "1d", "-2m"]), "stableFor"),
        Rule("/spec/verification/timeout", json!(["24h", "3m1s"]), json!(["24h1s", "3m", "soon"]), "timeout"),
        Rule("/spec/verification/checks", json!([["DeliveryRevisionApplied", "WorkloadHealthy", "KedaReady", "QueueBacklogDecreasing", "NoNewOOMKills"]]),
            json!([["Vibes"], ["KedaReady", "KedaReady"]]), "checks"),
    ]).await?;

    let mut bare = kind.object.clone();
    merge_json(&mut bare, &json!({ "spec": { "verification": null } }));
    let filled = &kind.create(&bare, false).await?["spec"];
    assert_eq!((&filled["mode"], &filled["approvalRequired"]), (&json!("GitOps"), &json!(true)));
    assert_eq!(filled["verification"], json!({ "timeout": "10m", "stableFor": "3m" }));
    let edit = kind.patch("", &json!({ "spec": { "approvalRequired": false } }), false).await;
    assert!(edit.unwrap_err().to_string().contains("spec is immutable"));
    let listed = world.cluster.kubectl(&["get", "rr", "-n", "shop"]).await?;
    assert!(["PHASE", "Pending", "checkout", "SetContainerMemoryLimit"].iter().all(|word| listed.contains(word)), "{listed}");
    Ok(())
}

#[tokio::test]
#[rustfmt::skip]
async fn the_api_server_enforces_a_requests_status_and_keeps_a_terminal_phase() -> Result<()> {
    let world = World::empty().await?;
    let mut kind = Kind::new(&world, "namespaces/shop/remediationrequests", "RemediationRequest", &request_spec());
    let bare = kind.object.clone();
    kind.create(&bare, false).await?;
    kind.object["status"] = json!({
        "source": { "repositoryRef": "gitops", "targetBranch": "main", "path": "apps/a.yaml", "baseCommit": long(40) },
        "planRepository": { "url": "https://git.example.com/a/b" },
        "pullRequest": { "number": 1, "url": "https://git.example.com/a/b/pull/1", "headSHA": long(40) },
    });
    kind.check(&[
        Rule("/status/phase", json!(["PRCreated", "NeedsIntervention"]), json!(["Done"]), "phase"),
        Rule("/status/source/path", json!(["a.yml"]), json!([null, "/a.yaml", "../a.yaml", ".github/a.yaml", "a/*.yaml", "-a.yaml", "a.json"]), "path"),
        Rule("/status/source/targetBranch", json!(["release/1.2"]), json!([null, "stanch/a"]), "targetBranch"),
        Rule("/status/source/baseCommit", json!([]), json!([null, "abc123"]), "baseCommit"),
        Rule("/status/planDigest", json!([digest()]), json!(["sha256:a"]), "planDigest"),
        Rule("/status/planRepository", json!([{ "installationID": 0 }]), json!([{ "installationID": -1 }, { "url": long(513) }, { "url": null }]), "planRepository"),
        Rule("/status/policyRevision", json!([long(128)]), json!([long(129)]), "policyRevision"),
        Rule("/status/policyUID", json!([UID]), json!(["1"]), "policyUID"),
        Rule("/status/pullRequest", json!([{}]), json!([{ "number": 0 }, { "url": "http://a" }, { "headSHA": "a" }, { "headSHA": null }]), "pullRequest"),
    ]).await?;

    for terminal in stanch_api::RemediationPhase::TERMINAL {
        kind.patch("status", &json!({ "status": { "phase": terminal } }), false).await?;
        let other = if terminal.to_string() == "Failed" { "Succeeded" } else { "Failed" };
        for status in [json!({ "phase": "Pending" }), json!({ "phase": other }), json!({ "phase": null }), Value::Null] {
            let change = kind.patch("status", &json!({ "status": status }), false).await;
            assert!(change.unwrap_err().to_string().contains("a terminal phase never changes"), "{terminal} to {status}");
        }
        world.api.send_for_text(kind.requests.delete("default", &kube::api::DeleteParams::default())?).await?;
        kind.create(&bare, false).await?;
    }
    Ok(())
}

#[tokio::test]
#[rustfmt::skip]
async fn the_api_server_enforces_the_rules_of_the_settings() -> Result<()> {
    let world = World::empty().await?;
    let vault = "https://ops.vault.azure.net/keys/github-app";
    let app = json!({ "appClientID": "Iv23", "installationID": 1, "signer": { "azureKeyVault": { "keyID": vault } } });
    let github = json!({ "name": "gitops", "url": "https://github.com/example/gitops", "provider": "GitHub", "github": app });
    let by_token = |name: &str, url: &str, provider: &str| json!({ "name": name, "url": url, "provider": provider, "tokenSecretRef": { "name": "git" } });
    let many = |count| names(count).iter().map(|name| by_token(name, &format!("https://git.example.com/a/{name}"), "Gitea")).collect::<Vec<_>>();
    let kind = Kind::new(&world, "remediationsettings", "RemediationSettings", &json!({ "repositories": [github] }));
    let mut gitea_app = github.clone();
    gitea_app["provider"] = json!("Gitea");
    kind.check(&[
        Rule("/metadata/name", json!([]), json!(["other"]), "it is named default"),
        Rule("/spec/maxConcurrentRemediations", json!([1, 20]), json!([0, 21]), "maxConcurrentRemediations"),
        Rule("/spec/maxAnalysesPerDay", json!([0, 10_000]), json!([-1, 10_001]), "maxAnalysesPerDay"),
        Rule("/spec/repositories", json!([null, many(16), [by_token("a", "https://git.example.com:8443/A/b/c", "GitLab")], [by_token("a", "https://git.example.com/a/b", "GitHub")]]),
            json!([many(17), [github, by_token("gitops", "https://git.example.com/a/b", "Gitea")]]), "repositories"),
        Rule("/spec/repositories", json!([]), json!([[github, by_token("b", "https://github.com/example/gitops", "GitHub")]]), "URLs must be unique"),
        Rule("/spec/repositories", json!([]), json!([[gitea_app]]), "only if provider is GitHub"),
        Rule("/spec/repositories/0/name", json!([]), json!([null, "Git"]), "name"),
        Rule("/spec/repositories/0/provider", json!([]), json!([null, "Subversion"]), "provider"),
        Rule("/spec/repositories/0/url", json!([]), json!([null, "http://github.com/a/b", "https://user@github.com/a/b", "https://github.com/a/b?c", "https://github.com/a/.."]), "url"),
        Rule("/spec/repositories/0/url", json!([]), json!(["https://github.com/a/b.git", "https://github.com/A/b", "https://github.com/a", "https://github.com/a/b/c"]), "in lower case, without .git"),
        Rule("/spec/repositories/0/targetBranch", json!(["release/v1.2", "_a"]),
            json!(["", "-a", "HEAD", "refs/heads/a", "stanch/a", "a..b", "a.lock", "a.lock/b", "a b", long(256)]), "targetBranch"),
        Rule("/spec/repositories/0/github", json!([]), json!([null]), "exactly one of github and tokenSecretRef"),
        Rule("/spec/repositories/0/tokenSecretRef", json!([]), json!([{ "name": "git" }]), "exactly one of github and tokenSecretRef"),
        Rule("/spec/repositories/0/github/appClientID", json!([long(64)]), json!([null, "", long(65)]), "appClientID"),
        Rule("/spec/repositories/0/github/installationID", json!([]), json!([null, 0]), "installationID"),
        Rule("/spec/repositories/0/github/signer", json!([{ "azureKeyVault": null, "awsKms": { "keyID": "alias/stanch" } }]),
            json!([{ "azureKeyVault": null }, { "awsKms": { "keyID": "alias/stanch" } }]), "a signer must be configured"),
        Rule("/spec/repositories/0/github/signer", json!([{ "azureKeyVault": null, "privateKeySecretRef": { "name": "app" } }]),
            json!([{ "privateKeySecretRef": { "name": "app" } }]), "a signer must be configured"),
        Rule("/spec/repositories/0/github/signer/azureKeyVault/keyID", json!([format!("{vault}/{}", long(32))]), json!([null, "https://example.com/keys/a", format!("{vault}/1")]), "keyID"),
    ]).await?;

    let filled = &kind.create(&kind.object, true).await?["spec"];
    let defaults = ["/paused", "/maxConcurrentRemediations", "/maxAnalysesPerDay", "/repositories/0/targetBranch"].map(|field| filled.pointer(field));
    assert_eq!(json!(defaults), json!([false, 1, 100, "main"]));
    Ok(())
}

#[tokio::test]
#[rustfmt::skip]
async fn the_api_server_refuses_a_bad_template_prefix_or_window_when_it_is_saved() -> Result<()> {
    let world = World::empty().await?;
    let window = json!({ "start": "09:00", "end": "17:00", "timeZone": "UTC" });
    let git_ops = json!({ "repositoryRef": "gitops", "allowedPaths": ["apps/**"], "pullRequests": { "mergeWindows": [window] } });
    let spec = json!({ "targets": { "namespaces": ["shop"] }, "actions": [{ "type": "RollbackImage", "rollbackImage": {} }], "gitOps": git_ops });
    let kind = Kind::new(&world, "remediationpolicies", "RemediationPolicy", &spec);
    kind.check(&[
        Rule("/spec/gitOps/pullRequests/title", json!(["fix({name}): {change}", "[{kind}] {namespace}: {Change} ({incident})\n"]),
            json!(["{nmae}", "{{ .Name }}", "{name", "name}", "{title}"]), "braces may only enclose"),
        Rule("/spec/gitOps/pullRequests/title", json!([]), json!(["", " ", "a\nb"]), "one line of text"),
        Rule("/spec/gitOps/pullRequests/commitMessage", json!(["{title}\r\n\r\nSigned-off-by: Stanch <stanch@example.com>\n"]), json!(["{title}\n\n{body}"]), "braces may only enclose"),
        Rule("/spec/gitOps/pullRequests/commitMessage", json!([]), json!(["", "\n", "a\u{1b}b"]), "is not blank"),
        Rule("/spec/gitOps/pullRequests/branchPrefix", json!(["bots/stanch/", "fix-"]), json!(["", "/", "bots", "refs/heads/", "a..b/", "a.lock/", "a b/", "a//"]), "plain branch name"),
        Rule("/spec/gitOps/pullRequests/labels", json!([[], ["area: ops", "team::sre"]]), json!([[""], ["a,b"], ["a", "a"]]), "labels"),
        Rule("/spec/gitOps/pullRequests/reviewers", json!([["@sre-1", "a.b"]]), json!([["a b"], ["acme/sre"], names(16)]), "reviewers"),
        Rule("/spec/gitOps/pullRequests/teams", json!([["sre", "@acme/platform/sre"]]), json!([["../a"]]), "teams"),
        Rule("/spec/gitOps/pullRequests/mergeWindows/0/timeZone", json!(["Europe/Berlin", "America/Argentina/Salta"]), json!([null, "Europe/Berlim", "Local", "+02:00"]), "timeZone"),
        Rule("/spec/gitOps/pullRequests/mergeWindows/0/end", json!(["24:00", "06:00"]), json!([null, "09:00", "5pm", "24:01"]), "end"),
        Rule("/spec/gitOps/pullRequests/mergeWindows/0/days", json!([["Mon", "Sun"]]), json!([["Monday"]]), "days"),
    ]).await?;
    assert_eq!(kind.create(&kind.object, true).await?["spec"]["gitOps"], git_ops);
    Ok(())
}

#[tokio::test]
async fn every_example_is_accepted() -> Result<()> {
    let world = World::empty().await?;
    let examples = stanch_sandbox::workspace().join("crds/examples");
    let applied = world
        .cluster
        .kubectl(&[
            "apply",
            "--dry-run=server",
            "-f",
            &examples.to_string_lossy(),
        ])
        .await?;
    for crd in stanch_api::crds::all() {
        let kind = crd["spec"]["names"]["singular"].as_str().unwrap();
        assert!(
            applied.contains(&format!("{kind}.stanch.dev/")),
            "no example of {kind} in:\n{applied}"
        );
    }
    Ok(())
}
