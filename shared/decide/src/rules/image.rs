//! Why an image cannot be pulled, in the words of containerd, CRI-O and Docker.

use super::{
    Diagnosis,
    signs::{Known, excerpt, first, in_events, in_incident, in_status, known, shows},
};
use crate::evidence::{Facts, describe::joined};

// The order matters: a missing platform ends in "not found", and a denial says "does not exist".
const CAUSES: &[Known] = known! {
    "image-name-invalid": "invalid reference format|couldn't parse image|must be lowercase|invalid checksum digest"
        => "its name is not a valid image reference",
        "Correct the image's name. Look for a variable that was not substituted, a capital letter or an empty tag.";
    "image-never-pulled": "pull policy of never"
        => "it is not on the node, and imagePullPolicy is Never",
        "Load the image onto every node, or change imagePullPolicy.";
    "image-platform": "no match for platform|no matching manifest for|no image found in manifest list|no image found in image index"
        => "it has no build for the node's platform",
        "Publish the image for the node's architecture, or select nodes with kubernetes.io/arch.";
    "registry-rate-limit": "toomanyrequests|too many requests|rate limit"
        => "the registry's rate limit is reached",
        "Pull with credentials, or through a mirror.";
    "kubelet-pull-limit": "pull qps exceeded"
        => "the kubelet's own limit on pulls is reached",
        "It should pass. If it recurs, raise the kubelet's registryPullQPS.";
    "image-disk-full": "no space left on device"
        => "the node's disk is full",
        "Free or enlarge the node's disk.";
    "image-unpack": "failed to extract layer|extraction snapshot|failed to register layer"
        => "the node cannot unpack its layers",
        "Check the container runtime's storage on that node.";
    "registry-certificate": "x509:|failed to verify certificate"
        => "the node does not accept the registry's TLS certificate",
        "Renew the certificate, or add its authority to the container runtime's trust.";
    "registry-plain-http": "http response to https client"
        => "the registry speaks plain HTTP",
        "Serve the registry over TLS.";
    "registry-dns": "no such host|server misbehaving|failure in name resolution"
        => "the registry's host name does not resolve",
        "Check the registry's name in the image, and the node's DNS.";
    "registry-unreachable": "i/o timeout|connection refused|connection reset|no route to host|network is unreachable|handshake timeout|deadline exceeded|client.timeout"
        => "the node cannot reach the registry",
        "Check the node's route, firewall and proxy to the registry, and the registry's status.";
    "registry-failing": "500 internal server|502 bad gateway|503 service|504 gateway"
        => "the registry is failing",
        "Check the registry's status. The kubelet keeps trying.";
    // The kubelet tries each credential and then none, so a plain "no such tag" may come with a denial.
    "image-not-found": "manifest unknown|manifest_unknown|manifest for * not found|code = notfound"
        => "that tag or digest does not exist in the registry",
        "Push the image, or correct its tag.";
    "image-not-visible": "repository does not exist or may require|denied: *may not exist"
        => "the registry denies access: the repository is private, or does not exist",
        "Check the repository's name. If it is right, give the pod credentials for it in imagePullSecrets.";
    "image-unauthorized": "unauthorized|403 forbidden|authentication required|no basic auth credentials|access denied|resource is denied|denied:|failed to authorize|authorization failed|insufficient_scope|invalid username/password"
        => "the registry refuses the credentials",
        "Renew the registry's credentials, or grant them pull access to this repository.";
    "image-not-found": "name unknown|: not found|image not found|404 not found"
        => "that repository or tag does not exist in the registry",
        "Push the image, or correct its name.";
    "image-signature": "signaturevalidationfailed|source image rejected|signature was required"
        => "the node's policy rejects its signature",
        "Sign the image with a key that the node trusts.";
};

/// Another image would cure these; the rest lie with the registry or the node.
const OF_THE_IMAGE: [&str; 3] = ["image-name-invalid", "image-platform", "image-not-found"];

pub(super) fn diagnose(facts: &Facts) -> Option<Diagnosis> {
    let image = facts.container().and_then(|c| c.image.as_deref());
    let opening = match image {
        Some(image) => format!("The image {image} cannot be pulled:"),
        None => "An image cannot be pulled:".to_owned(),
    };
    let messages = || {
        let events = in_events(facts, &["Failed", "InspectFailed", "ErrImageNeverPull"]);
        in_status(facts).chain(events).chain(in_incident(facts))
    };
    let known = first(messages(), |message| {
        // An image's own name may hold any word.
        let known = Known::find(CAUSES, &message.replace(image.unwrap_or("\n"), "image"))?;
        let diagnosis = known.diagnosis(&opening);
        Some(match known.rule {
            "image-unauthorized" | "image-not-visible" => diagnosis.adding(pull_secrets(facts)),
            rule => diagnosis.allowing_action(OF_THE_IMAGE.contains(&rule)),
        })
    });
    let missing_secret = in_events(facts, &["FailedToRetrieveImagePullSecret"]).take(1);
    let diagnosis = known.or_else(|| {
        first(messages(), |message| {
            let seen = format!("{opening} {}.", excerpt(message));
            let next_step = "Try the pull from a node, with `crictl pull`.";
            let diagnosis = Diagnosis::unsure("image-pull", seen, next_step);
            shows(message, "pull*image").then(|| diagnosis.allowing_action(false))
        })
    })?;
    Some(diagnosis.quoting(missing_secret.map(|said| said.line)))
}

fn pull_secrets(facts: &Facts) -> Option<String> {
    let unreadable = in_events(facts, &["FailedToRetrieveImagePullSecret"]).next();
    if let Some(names) = unreadable.and_then(|said| super::signs::between(said.text, "(", ")")) {
        return Some(format!("Its pull secret {names} does not exist."));
    }
    let secrets = facts.spec()?.image_pull_secrets.iter().flatten();
    Some(match joined(secrets.map(|secret| &secret.name), ", ") {
        none if none.is_empty() => "The pod has no imagePullSecrets.".to_owned(),
        names => format!("The pod's imagePullSecrets are {names}."),
    })
}
