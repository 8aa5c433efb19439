//! The program in the real node's test image. Its arguments are steps, which it takes in order.
//!
//! After the last it keeps running, and SIGTERM ends it with 0. `docs/real-node.md` lists the steps.
//! `Image::app` compiles this file alone, so it may use only the standard library.

use std::error::Error;
use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, exit};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{sleep, spawn};
use std::time::Duration;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

static IGNORES_TERM: AtomicBool = AtomicBool::new(false);
/// The processor time that each request costs.
static SPIN_MILLISECONDS: AtomicU64 = AtomicU64::new(0);

fn main() {
    handle_sigterm();
    let mut words = std::env::args().skip(1);
    while let Some(step) = words.next() {
        if let Err(error) = take(&step, || Ok(words.next().ok_or("it needs a value")?)) {
            eprintln!("app: {step}: {error}");
            exit(2);
        }
    }
    hold()
}

fn take(step: &str, value: impl FnOnce() -> Result<String>) -> Result<()> {
    match step {
        "say" => println!("{}", value()?),
        "sleep" => sleep(Duration::try_from_secs_f64(value()?.parse()?)?),
        "eat" => eat(value()?.parse()?),
        "child" => {
            let mut child = Command::new(std::env::current_exe()?);
            let mut child = child.args(["eat", &value()?]).spawn()?;
            spawn(move || child.wait());
        }
        "serve" => serve(TcpListener::bind(("0.0.0.0", value()?.parse()?))?),
        "spin" => SPIN_MILLISECONDS.store(value()?.parse()?, Ordering::Relaxed),
        "await" => {
            let address = value()?.parse()?;
            while TcpStream::connect_timeout(&address, Duration::from_secs(1)).is_err() {
                sleep(Duration::from_millis(500));
            }
        }
        "ignoreterm" => IGNORES_TERM.store(true, Ordering::Relaxed),
        "exit" => exit(value()?.parse()?),
        "hold" => hold(),
        _ => return Err("there is no such step".into()),
    }
    Ok(())
}

fn hold() -> ! {
    loop {
        std::thread::park();
    }
}

/// Takes memory for good. The kernel counts a page only once it is written to.
fn eat(mebibytes: usize) {
    for _ in 0..mebibytes {
        let block = vec![0_u8; 1 << 20].leak();
        block.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
        black_box(block);
    }
}

/// Answers every HTTP request with 200, while the later steps go on.
fn serve(listener: TcpListener) {
    spawn(move || {
        for mut stream in listener.incoming().flatten() {
            spawn(move || {
                let mut lines = BufReader::new(&stream)
                    .lines()
                    .map_while(std::io::Result::ok);
                lines.find(String::is_empty);
                spin(Duration::from_millis(
                    SPIN_MILLISECONDS.load(Ordering::Relaxed),
                ));
                stream.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\nok\n")
            });
        }
    });
}

/// Counts processor time and not the clock's, so that a CPU limit makes it take longer.
fn spin(cost: Duration) {
    let start = thread_time();
    while thread_time() < start + cost {}
}

#[expect(
    unsafe_code,
    reason = "the standard library has no clock of processor time"
)]
fn thread_time() -> Duration {
    const CLOCK_THREAD_CPUTIME_ID: i32 = 3;
    unsafe extern "C" {
        fn clock_gettime(clock: i32, time: *mut [u64; 2]) -> i32;
    }
    let mut time = [0; 2];
    // SAFETY: on 64-bit Linux, a timespec is two 64-bit numbers.
    unsafe { clock_gettime(CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    Duration::from_secs(time[0]) + Duration::from_nanos(time[1])
}

/// A container's first process gets no signal for which it has no handler.
#[expect(unsafe_code, reason = "the standard library cannot handle signals")]
fn handle_sigterm() {
    const SIGTERM: i32 = 15;
    unsafe extern "C" {
        fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
        safe fn _exit(status: i32) -> !;
    }
    extern "C" fn on_term(_: i32) {
        if !IGNORES_TERM.load(Ordering::Relaxed) {
            _exit(0);
        }
    }
    // SAFETY: the handler only reads an atomic and calls `_exit`, which a handler may do.
    unsafe { signal(SIGTERM, on_term) };
}
