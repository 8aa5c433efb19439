//! Commands in the guest, whose init gives every connection to one port a shell.

use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub async fn run(port: u16, script: &str) -> Result<String> {
    // A daemon that the script starts may keep the connection open, so its end cannot be awaited.
    let end = uuid::Uuid::new_v4().to_string();
    let encoded = BASE64_STANDARD.encode(script);
    let request =
        format!("sh -c \"$(echo {encoded} | base64 -d)\" </dev/null 2>&1; echo {end}$?; exit\n");
    let mut stream = BufReader::new(TcpStream::connect(("127.0.0.1", port)).await?);
    stream.write_all(request.as_bytes()).await?;
    let (mut printed, mut line) = (String::new(), Vec::new());
    while stream.read_until(b'\n', &mut line).await? > 0 {
        let text = String::from_utf8_lossy(&line);
        if let Some((rest, status)) = text.trim_end().split_once(&end) {
            printed.push_str(rest);
            ensure!(status == "0", "`{script}` exited with {status}: {printed}");
            return Ok(printed);
        }
        printed.push_str(&text);
        line.clear();
    }
    bail!("the guest hung up during `{script}`: {printed}")
}
