//! What the kubelet sets up before any container starts: the pod's cgroup and volumes.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{PodSpec, Volume};

use crate::node::container::{RESYNC, RUNC_KILLED, runtime_error};
use crate::node::events::Notice;
use crate::node::memory;

const LONGEST_MOUNT_RETRY: SignedDuration = SignedDuration::from_secs(122);

pub struct Sandbox {
    pub memory_limit: Option<f64>,
    volumes: Vec<Volume>,
    retry_at: Timestamp,
    mount_retry: SignedDuration,
}

impl Sandbox {
    pub fn new(pod: &PodSpec) -> Self {
        Self {
            memory_limit: memory::pod_limit(pod),
            volumes: pod.volumes.clone().unwrap_or_default(),
            retry_at: Timestamp::MIN,
            mount_retry: SignedDuration::from_secs(1),
        }
    }

    fn has_room_for(&self, bytes: f64) -> bool {
        self.memory_limit.is_none_or(|limit| limit >= bytes)
    }

    /// Whether it can be made within the pod's memory limit.
    pub fn fits(&self) -> bool {
        self.has_room_for(memory::NEEDED_BY_RUNC)
    }

    /// The Event of a failed attempt to make it, if one is due.
    pub fn failure(&mut self, uid: &str, now: Timestamp) -> Option<Notice> {
        if self.fits() || now < self.retry_at {
            return None;
        }
        let token = self.volumes.iter().find(|volume| is_token(volume));
        if let Some(Volume { name, .. }) = token
            && !self.has_room_for(memory::NEEDED_BY_TOKEN)
        {
            self.retry_at = now + self.mount_retry;
            self.mount_retry = LONGEST_MOUNT_RETRY.min(self.mount_retry * 2);
            // The folder is new each time, so these Events are never counted as repeats.
            let folder = now.strftime("..%Y_%m_%d_%H_%M_%S.%9f");
            let cause = format!(
                "write /var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~projected/{name}/{folder}\
                 /ca.crt: no space left on device"
            );
            return Some(failed_mount(name, &cause));
        }
        self.retry_at = now + RESYNC;
        let message = format!(
            "Failed to create pod sandbox: rpc error: code = Unknown desc = {}",
            runtime_error(RUNC_KILLED)
        );
        Some(Notice::warning("FailedCreatePodSandBox", message))
    }

    /// A kubelet that has just booted mounts volumes before it watches the objects that fill them.
    pub fn after_boot(&self, namespace: &str) -> Vec<Notice> {
        let unregistered = |volume: &Volume| {
            let config_map = volume.config_map.as_ref().map(|it| it.name.as_str());
            let secret = volume
                .secret
                .as_ref()
                .and_then(|it| it.secret_name.as_deref());
            let object = config_map
                .or(secret)
                .or(is_token(volume).then_some("kube-root-ca.crt"))?;
            let cause = format!("object {namespace:?}/{object:?} not registered");
            Some(failed_mount(&volume.name, &cause))
        };
        let changed = "Pod sandbox changed, it will be killed and re-created.";
        let mounts = self.volumes.iter().filter_map(unregistered);
        mounts
            .chain([Notice::normal("SandboxChanged", changed.into())])
            .collect()
    }
}

fn is_token(volume: &Volume) -> bool {
    volume.name.starts_with("kube-api-access-")
}

pub fn failed_mount(volume: &str, cause: &str) -> Notice {
    let message = format!("MountVolume.SetUp failed for volume {volume:?} : {cause}");
    Notice::warning("FailedMount", message)
}
