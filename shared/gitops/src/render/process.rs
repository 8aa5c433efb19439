//! Runs a renderer with none of our environment, under caps on time, memory and output.

use std::{
    env,
    io::Read,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::{
    error::{Error, Reason, Result},
    options::{Limits, Options},
};

const MAX_COMPLAINT_CHARS: usize = 500;
/// The status with which Go's runtime ends a program. The renderers' own errors end with 1.
const GO_CRASH: i32 = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Renderer {
    Kustomize,
    Helm,
}

impl Renderer {
    fn name(self) -> &'static str {
        match self {
            Self::Kustomize => "kustomize",
            Self::Helm => "helm",
        }
    }

    pub fn program(self, options: &Options) -> Result<PathBuf> {
        let name = self.name();
        let path = env::var_os("PATH").unwrap_or_default();
        options
            .renderers
            .clone()
            .into_iter()
            .chain(env::split_paths(&path))
            .filter_map(|folder| std::path::absolute(folder.join(name)).ok())
            .find(|program| program.is_file())
            .ok_or_else(|| Error::Transient(format!("{name} is not on PATH; install it")))
    }
}

/// Checks that kustomize and helm are both to be found.
pub fn find_renderers(options: &Options) -> Result<()> {
    Renderer::Kustomize.program(options)?;
    Renderer::Helm.program(options).map(drop)
}

pub(super) fn run(
    renderer: Renderer,
    arguments: &[String],
    folder: &Path,
    home: &Path,
    options: &Options,
) -> Result<String> {
    let (name, limits) = (renderer.name(), &options.limits);
    let failed = |cause| Error::io(&format!("run {name}"), cause);
    let cpu = match renderer {
        Renderer::Kustomize => limits.kustomize_cpu,
        Renderer::Helm => limits.helm_cpu,
    };
    let mut child = Command::new(renderer.program(options)?)
        .args(arguments)
        .current_dir(folder)
        .env_clear()
        .envs([("HOME", home), ("TMPDIR", home)])
        // A short run spends much of its time collecting garbage, so that is put off.
        .envs([
            ("GOGC", "400"),
            ("GOMEMLIMIT", &(limits.memory_bytes / 4).to_string()),
        ])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .map_err(failed)?;
    cap(&child, cpu, limits.memory_bytes);

    let (stdout, stderr) = collect(&mut child, limits);
    let status = child.wait().map_err(failed)?;
    let Some(stdout) = stdout else {
        return Err(Error::Transient(format!(
            "{name} did not finish in {} s",
            limits.wall_time.as_secs()
        )));
    };
    let complaint = String::from_utf8_lossy(&stderr);
    let exceeded = if stdout.len() as u64 > limits.output_bytes {
        format!("{} MiB of output", limits.output_bytes >> 20)
    } else if status.success() {
        return Ok(String::from_utf8_lossy(&stdout).into_owned());
    } else {
        let complaint = complaint.replace(&format!("{}/", folder.display()), "");
        match failure(renderer, status, &complaint) {
            Failure::Memory => format!("{} MiB of memory", limits.memory_bytes >> 20),
            Failure::ProcessorTime => format!("{} s of processor time", cpu.as_secs()),
            Failure::Error(cause) => {
                return Err(Reason::RenderFailed.because(format!("{name} fails: {cause}")));
            }
        }
    };
    Err(Reason::LimitExceeded.because(format!(
        "{name} needs more than {exceeded}; look for a loop or an alias that multiplies"
    )))
}

enum Failure {
    Memory,
    ProcessorTime,
    Error(String),
}

/// Why a renderer failed, by how it ended. A chart can print "out of memory", and a runtime that is
/// refused memory may not: Go's collector uses a mapping without checking it, and dies of SIGSEGV.
/// Peak usage says nothing either, since the memory that passes the cap need never be touched.
fn failure(renderer: Renderer, status: ExitStatus, complaint: &str) -> Failure {
    let status = match (renderer, status.code()) {
        (Renderer::Kustomize, Some(1)) => status_of_helm(complaint).unwrap_or(status),
        _ => status,
    };
    let signal = status.signal().and_then(Signal::from_named_raw);
    match (status.code(), signal) {
        (_, Some(Signal::KILL)) => Failure::ProcessorTime,
        (_, Some(Signal::SEGV | Signal::BUS | Signal::ABORT)) => Failure::Memory,
        (Some(GO_CRASH), _) => panic_message(complaint).map_or(Failure::Memory, Failure::Error),
        _ => Failure::Error(summary(complaint)),
    }
}

/// How the helm that kustomize ran ended. kustomize says so after all that helm printed.
fn status_of_helm(complaint: &str) -> Option<ExitStatus> {
    let (_, ending) = complaint.rsplit_once("' installed?): ")?;
    let endings = [
        ("exit status 2", GO_CRASH << 8),
        ("signal: killed", Signal::KILL.as_raw()),
        ("signal: segmentation fault", Signal::SEGV.as_raw()),
        ("signal: bus error", Signal::BUS.as_raw()),
        ("signal: aborted", Signal::ABORT.as_raw()),
    ];
    let (_, raw) = endings
        .iter()
        .find(|(words, _)| ending.starts_with(words))?;
    Some(ExitStatus::from_raw(*raw))
}

/// A panic is a bug in the renderer that some input has met, unless the runtime failed with it.
fn panic_message(complaint: &str) -> Option<String> {
    let panic = complaint[complaint.find("panic: ")?..].lines().next()?;
    (!complaint.contains("fatal error: "))
        .then(|| panic.chars().take(MAX_COMPLAINT_CHARS).collect())
}

/// Standard output, or `None` if time ran out, and standard error. No process is left running.
fn collect(child: &mut Child, limits: &Limits) -> (Option<Vec<u8>>, Vec<u8>) {
    let read = |pipe: Option<&mut dyn Read>| {
        let mut bytes = Vec::new();
        // A failed read leaves a part, and the exit status then says what happened.
        let _ = pipe.map(|pipe| pipe.take(limits.output_bytes + 1).read_to_end(&mut bytes));
        bytes
    };
    let (stdout, stderr, group) = (
        child.stdout.take(),
        child.stderr.take(),
        Pid::from_child(child),
    );
    let (done, finished) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || done.send(read({ stdout }.as_mut().map(|pipe| pipe as _))));
        let stderr = scope.spawn(move || read({ stderr }.as_mut().map(|pipe| pipe as _)));
        let stdout = finished.recv_timeout(limits.wall_time).ok();
        if stdout
            .as_ref()
            .is_none_or(|bytes| bytes.len() as u64 > limits.output_bytes)
        {
            // It fails only if the group has already gone.
            let _ = kill_process_group(group, Signal::KILL);
        }
        (stdout, stderr.join().unwrap_or_default())
    })
}

#[cfg(target_os = "linux")]
fn cap(child: &Child, cpu: Duration, memory_bytes: u64) {
    use rustix::process::{Resource, Rlimit, prlimit};
    // Go reserves far more address space than it uses, so the cap is on its data.
    for (resource, limit) in [
        (Resource::Cpu, cpu.as_secs()),
        (Resource::Data, memory_bytes),
        (Resource::Core, 0),
    ] {
        let limit = Rlimit {
            current: Some(limit),
            maximum: Some(limit),
        };
        // It fails only if the child has finished, or if a lower cap is already in force.
        let _ = prlimit(Some(Pid::from_child(child)), resource, limit);
    }
}

#[cfg(not(target_os = "linux"))]
fn cap(_: &Child, _: Duration, _: u64) {}

/// The renderer's error on one line. Its end is kept, because the cause comes last.
fn summary(complaint: &str) -> String {
    let error = complaint
        .split_once("Error: ")
        .map_or(complaint, |(_, error)| error);
    let error = error.split("Use --debug flag").next().unwrap_or(error);
    let line: Vec<char> = error
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .collect();
    match line.len().checked_sub(MAX_COMPLAINT_CHARS) {
        Some(cut) => ['…'].iter().chain(&line[cut..]).collect(),
        None => line.into_iter().collect(),
    }
}
