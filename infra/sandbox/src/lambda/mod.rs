//! Real function binaries behind `cargo lambda watch`, fed from emulated SQS FIFO queues.

mod pump;
mod queues;
mod secret;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tempfile::TempDir;

use self::pump::Pump;
pub use self::pump::Traffic;
pub use self::queues::{Queues, Sqs};
pub use self::secret::OneSecret;
use crate::process::{Process, restricted_command, tool_command};
use crate::{Task, binary, lock, scratch, tls};

#[derive(Debug, Clone)]
pub struct Function {
    pub name: String,
    pub program: PathBuf,
    /// The queue that feeds it, without `.fifo`.
    pub queue: Option<String>,
    /// A second queue that feeds it.
    pub urgent_queue: Option<String>,
    pub batch_size: u8,
    /// How many invocations may run at once.
    pub concurrency: usize,
    pub env: BTreeMap<String, String>,
}

impl Function {
    /// The workspace's binary `stanch-NAME`, fed by the queue `NAME.fifo`.
    pub fn named(name: &str) -> Result<Self> {
        Ok(Self::new(name, binary(name)?))
    }

    pub fn new(name: &str, program: PathBuf) -> Self {
        let queue = Some(name.trim_start_matches("stanch-").to_owned());
        Self {
            name: name.into(),
            program,
            queue,
            urgent_queue: None,
            batch_size: 10,
            concurrency: 1,
            env: BTreeMap::new(),
        }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.env
            .insert(name.into(), value.as_ref().to_string_lossy().into_owned());
        self
    }
}

/// The running processes of one function.
struct Instances {
    url: String,
    http: reqwest::Client,
    processes: Mutex<Vec<Process>>,
    crashes: AtomicU64,
    delay: Mutex<Duration>,
}

impl Instances {
    /// Starts those again that have ended, as Lambda does. Returns how many have so far.
    fn revive(&self) -> Result<u64> {
        for process in lock(&self.processes).iter_mut() {
            if process.exit_status().is_some() {
                process.restart()?;
                self.crashes.fetch_add(1, Ordering::Relaxed);
            }
        }
        Ok(self.crashes.load(Ordering::Relaxed))
    }

    /// Nothing tells which process took an invocation, so a crash fails all that are in flight.
    async fn invoke(&self, event: &Value) -> Result<Value> {
        let crashes = self.revive()?;
        let reply = async {
            let response = self.http.post(&self.url).json(event).send().await?;
            let (status, body) = (response.status(), response.text().await?);
            ensure!(status.is_success(), "the function failed: {body}");
            Ok(serde_json::from_str(&body)?)
        };
        let crash = async {
            while self.revive()? == crashes {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            bail!("the function's process ended")
        };
        tokio::select! {
            reply = reply => reply,
            crash = crash => crash,
        }
    }
}

/// Runs functions for as long as it is held.
pub struct LambdaHost {
    _pumps: Vec<Task>,
    functions: BTreeMap<String, (Arc<Instances>, Arc<Mutex<Traffic>>)>,
    /// `http://127.0.0.1:PORT`. A function's URL is `/lambda-url/NAME/` below it.
    pub url: String,
    pub queues: Queues,
    _watch: Process,
    _project: TempDir,
}

impl LambdaHost {
    /// Each function gets the queues' endpoint, its own variables, and a `PATH` without git.
    pub async fn start(functions: &[Function]) -> Result<Self> {
        let project = project(functions)?;
        let port = scratch::free_port()?.to_string();
        let (address, url) = (
            format!("127.0.0.1:{port}"),
            format!("http://127.0.0.1:{port}"),
        );
        let mut command = tool_command("cargo-lambda")?;
        // It asks cargo for the functions' names. The toolchain's own cargo needs no home folder.
        let cargo = std::path::Path::new(env!("CARGO"));
        command
            .env("CARGO", cargo)
            .env("RUSTC", cargo.with_file_name("rustc"));
        command.current_dir(&project).args([
            "lambda",
            "watch",
            "--only-lambda-apis",
            "--ignore-changes",
        ]);
        command.args(["--invoke-address", "127.0.0.1", "--invoke-port", &port]);
        let mut watch = Process::spawn(command)?;
        let queues = Queues::start().await?;
        watch
            .ready(|| async { Ok(tokio::net::TcpStream::connect(&address).await?) })
            .await?;

        let (mut running, mut pumps) = (BTreeMap::new(), Vec::new());
        for function in functions {
            let name = &function.name;
            let start = |_| {
                let mut command = restricted_command(&function.program)?;
                command.envs([
                    ("AWS_ENDPOINT_URL_SQS", &*queues.sqs.endpoint),
                    ("AWS_LAMBDA_RUNTIME_API", &*format!("{url}/.rt/{name}")),
                    ("AWS_LAMBDA_FUNCTION_NAME", name),
                    ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
                    ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "1024"),
                ]);
                command.envs(&function.env);
                Process::spawn(command)
            };
            let instances = Arc::new(Instances {
                url: format!("{url}/2015-03-31/functions/{name}/invocations"),
                http: tls::client()?,
                crashes: AtomicU64::new(0),
                delay: Mutex::default(),
                processes: Mutex::new(
                    (0..function.concurrency)
                        .map(start)
                        .collect::<Result<_>>()?,
                ),
            });
            let traffic = Arc::<Mutex<Traffic>>::default();
            for queue in function.queue.iter().chain(&function.urgent_queue) {
                queues.sqs.create(queue).await?;
                let pump = || Pump {
                    sqs: queues.sqs.clone(),
                    queue: queue.clone(),
                    batch_size: function.batch_size,
                    function: instances.clone(),
                    traffic: traffic.clone(),
                };
                pumps.extend((0..function.concurrency).map(|_| Task::spawn(pump().run())));
            }
            running.insert(name.clone(), (instances, traffic));
        }
        Ok(Self {
            _pumps: pumps,
            functions: running,
            url,
            queues,
            _watch: watch,
            _project: project,
        })
    }

    /// The variables that lead the forwarder, or any other sender, to the queues.
    pub fn env(&self) -> [(&'static str, String); 2] {
        let sqs = &self.queues.sqs;
        [
            ("AWS_ENDPOINT_URL_SQS", sqs.endpoint.clone()),
            ("STANCH_QUEUE_URL_PREFIX", sqs.url_prefix()),
        ]
    }

    /// Invokes a function directly, with any event.
    pub async fn invoke(&self, name: &str, event: &Value) -> Result<Value> {
        let (instances, _) = self
            .functions
            .get(name)
            .with_context(|| format!("no function is named {name}"))?;
        instances.invoke(event).await
    }

    /// What each function's queue has delivered so far, by function name.
    pub fn traffic(&self) -> BTreeMap<String, Traffic> {
        self.functions
            .iter()
            .map(|(name, (_, traffic))| (name.clone(), lock(traffic).clone()))
            .collect()
    }

    /// Holds every batch for this long between its queue and its function, from now on.
    pub fn delay(&self, by: Duration) {
        for (instances, _) in self.functions.values() {
            *lock(&instances.delay) = by;
        }
    }

    /// Each running process, with its function's name.
    pub fn process_ids(&self) -> Vec<(&str, u32)> {
        let mut ids = Vec::new();
        for (name, (instances, _)) in &self.functions {
            let processes = lock(&instances.processes);
            ids.extend(processes.iter().map(|it| (name.as_str(), it.id())));
        }
        ids
    }

    /// All that each function has printed, by function name.
    pub fn logs(&self) -> BTreeMap<String, String> {
        let log = |instances: &Instances| {
            lock(&instances.processes)
                .iter()
                .map(Process::log)
                .collect()
        };
        self.functions
            .iter()
            .map(|(name, (instances, _))| (name.clone(), log(instances)))
            .collect()
    }
}

/// A package that only names the functions. The binaries are built already, so it is never compiled.
fn project(functions: &[Function]) -> Result<TempDir> {
    let dir = scratch::dir("lambda")?;
    let mut manifest =
        String::from("[workspace]\n[package]\nname = \"functions\"\nedition = \"2024\"\n");
    for function in functions {
        writeln!(
            manifest,
            "[[bin]]\nname = {:?}\npath = \"main.rs\"",
            function.name
        )?;
    }
    std::fs::write(dir.path().join("Cargo.toml"), manifest)?;
    Ok(dir)
}
