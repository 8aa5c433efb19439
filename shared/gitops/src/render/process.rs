//! Runs a renderer with none of our environment, under caps on time, memory and output.

use std::{
    env,
    io::Read,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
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
    } else if ["out of memory", "cannot allocate memory"]
        .iter()
        .any(|sign| complaint.contains(sign))
    {
        format!("{} MiB of memory", limits.memory_bytes >> 20)
    } else if status.signal() == Some(Signal::KILL.as_raw()) || complaint.contains("signal: killed")
    {
        format!("{} s of processor time", cpu.as_secs())
    } else {
        let cause = summary(&complaint.replace(&format!("{}/", folder.display()), ""));
        return Err(Reason::RenderFailed.because(format!("{name} fails: {cause}")));
    };
    Err(Reason::LimitExceeded.because(format!(
        "{name} needs more than {exceeded}; look for a loop or an alias that multiplies"
    )))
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
