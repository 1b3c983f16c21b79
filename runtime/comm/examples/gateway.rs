//! A service that keeps answering while its workers are slow, leave or die.
//!
//!     gateway HOST:PORT RANK SIZE < secret
//!
//! Rank 0 prints its HTTP address, and passes each request on to the worker that it names:
//!
//! | path | effect |
//! | --- | --- |
//! | `/health` | Always answers |
//! | `/work/RANK/MILLISECONDS` | That worker takes so long to reply |
//! | `/leave/RANK` | That worker leaves the job |
//! | `/stop` | The service ends |

use std::io::Read;
use std::time::Duration;

use tierlink::{Any, Comm, Error, ErrorKind, JoinConfig, Options, Result};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

const REPLY_TIMEOUT: Duration = Duration::from_secs(2);
/// Each request for work has a tag of its own above these, so that a late reply cannot be taken for another's.
const LEAVE: u32 = 0;
const STOP: u32 = 1;

/// Stands for the service's own resources.
struct Database;

impl Drop for Database {
    fn drop(&mut self) {
        println!("database closed");
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let _database = Database;
    let job = Options::new().survive_losses(true).config(read_config()?).join_async().await?;
    if job.world().rank() == 0 {
        serve(job.world()).await?;
    } else if work(job.world()).await? == LEAVE {
        return job.leave_async().await;
    }
    job.finish_async().await
}

fn read_config() -> Result<JoinConfig> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [address, rank, size] = &arguments[..] else {
        return Err(Error::other("usage: gateway HOST:PORT RANK SIZE < secret"));
    };
    let mut secret = Vec::new();
    std::io::stdin().read_to_end(&mut secret)?;
    let number = |text: &str| text.parse().map_err(Error::other);
    Ok(JoinConfig::new(address, number(rank)?, number(size)?, secret).log(|line| println!("log: {line}")))
}

/// Answers requests, and returns the tag that ends its work.
async fn work(world: &Comm) -> Result<u32> {
    loop {
        let (milliseconds, status) = world.recv_async::<u64>(0, Any).listening().await?;
        if let tag @ (LEAVE | STOP) = status.tag() {
            return Ok(tag);
        }
        tokio::time::sleep(Duration::from_millis(milliseconds[0])).await;
        world.send_async(0, status.tag(), milliseconds).await?;
    }
}

async fn serve(world: &Comm) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on {}", listener.local_addr()?);
    let (stop, mut stopped) = mpsc::channel(1);
    for tag in STOP + 1.. {
        tokio::select! {
            client = listener.accept() => drop(tokio::spawn(answer(world.clone(), client?.0, tag, stop.clone()))),
            _ = stopped.recv() => break,
        }
    }
    for worker in 1..world.size() {
        match world.send_async::<u64>(worker, STOP, Vec::new()).await {
            Err(error) if error.kind() != ErrorKind::RankLost => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

async fn answer(world: Comm, client: TcpStream, tag: u32, stop: mpsc::Sender<()>) -> Result<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while client.read_line(&mut head).await? > "\r\n".len() {}
    let path: Vec<&str> = head.split(' ').nth(1).unwrap_or_default().split('/').skip(1).collect();
    let (status, body) = match route(&world, &path, tag).await {
        Ok(body) => ("200 OK", body.to_owned()),
        Err(error) => ("503 Service Unavailable", error.to_string()),
    };
    client.write_all(format!("HTTP/1.0 {status}\r\n\r\n{body}\n").as_bytes()).await?;
    if path == ["stop"] {
        let _ = stop.send(()).await;
    }
    Ok(())
}

async fn route(world: &Comm, path: &[&str], tag: u32) -> Result<&'static str> {
    let number = |text: &str| text.parse::<usize>().map_err(Error::other);
    match *path {
        ["health"] => Ok("healthy"),
        ["stop"] => Ok("stopping"),
        ["leave", worker] => {
            world.send_async::<u64>(number(worker)?, LEAVE, Vec::new()).await.map(|()| "leaving")
        }
        ["work", worker, milliseconds] => {
            let worker = number(worker)?;
            world.send_async(worker, tag, vec![number(milliseconds)? as u64]).await?;
            let reply = world.recv_async::<u64>(worker, tag).discard_if_late();
            tokio::time::timeout(REPLY_TIMEOUT, reply)
                .await
                .map_err(|_| Error::other("timed out"))?
                .map(|_| "done")
        }
        _ => Err(Error::other("no such path")),
    }
}
