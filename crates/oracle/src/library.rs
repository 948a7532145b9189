//! The libraries under test, and the child processes that hold them.

use std::fmt;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{self, Child};
use std::sync::Mutex;
use std::time::Duration;

use tenrill_proto::{Bytes, ConfigProto, Message, OpList};

use crate::python;
use crate::wire::{self, Command, Reply, Request};

/// A call that takes longer has hung.
const PATIENCE: Duration = Duration::from_secs(120);

/// The oracle is TensorFlow's kernels, not its rewrites.
const TENSORFLOW_CONFIG: &str =
    "graph_options { optimizer_options { opt_level: L0 } rewrite_options { disable_meta_optimizer: true } }";

/// A test may place nodes on any of these.
const CPU_DEVICES: i32 = 4;

static IDLE: Mutex<Vec<(Library, Process)>> = Mutex::new(Vec::new());

/// A library and its settings.
#[derive(Clone, Debug, PartialEq)]
pub struct Library {
    is_tensorflow: bool,
    environment: Vec<(&'static str, &'static str)>,
    threads: i32,
}

impl Library {
    pub fn tenrill() -> Self {
        Self { is_tensorflow: false, environment: Vec::new(), threads: 0 }
    }

    pub fn unoptimized() -> Self {
        Self::tenrill().env("TENRILL_OPTIMIZE", "0")
    }

    pub fn tensorflow() -> Self {
        let library = Self { is_tensorflow: true, ..Self::tenrill() };
        library.env("TF_ENABLE_ONEDNN_OPTS", "0").env("TF_CPP_MIN_LOG_LEVEL", "3")
    }

    pub fn env(mut self, name: &'static str, value: &'static str) -> Self {
        self.environment.push((name, value));
        self
    }

    pub fn threads(self, threads: i32) -> Self {
        Self { threads, ..self }
    }

    pub fn is_tensorflow(&self) -> bool {
        self.is_tensorflow
    }

    pub fn path(&self) -> PathBuf {
        if self.is_tensorflow {
            python::tensorflow_package().join("libtensorflow_cc.so.2")
        } else {
            build_folder().join("deps").join(libloading::library_filename("tensorflow"))
        }
    }

    /// A command with this library's environment. Cargo's library path is left out, as it could mix the two up.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> process::Command {
        let mut command = process::Command::new(program);
        command.envs(self.environment.iter().copied()).env_remove("LD_LIBRARY_PATH");
        command
    }

    pub fn op_list(&self) -> OpList {
        let reply = Worker::lease(self).call(Command::ListOps(true)).unwrap_or_else(|death| panic!("{self} {death}"));
        OpList::decode(reply.op_list).expect("the op list can be decoded")
    }

    pub(crate) fn config(&self) -> Bytes {
        let text = if self.is_tensorflow { TENSORFLOW_CONFIG } else { "" };
        let base: ConfigProto = tenrill_proto::from_text(text).expect("the config is valid");
        let device_count = [("CPU".into(), CPU_DEVICES)].into();
        ConfigProto { intra_op_parallelism_threads: self.threads, device_count, ..base }.encode_to_vec().into()
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_tensorflow {
            return f.write_str("TensorFlow");
        }
        f.write_str("Tenrill")?;
        self.environment.iter().try_for_each(|(name, value)| write!(f, " with {name}={value}"))?;
        if self.threads > 0 { write!(f, " on {} threads", self.threads) } else { Ok(()) }
    }
}

/// Such as `target/debug`.
pub(crate) fn build_folder() -> PathBuf {
    let test = std::env::current_exe().expect("the test has a path");
    test.ancestors().nth(2).expect("the test is in Cargo's deps folder").to_owned()
}

/// It ends when its socket closes.
struct Process {
    child: Child,
    socket: UnixStream,
}

impl Process {
    fn start(library: &Library) -> std::io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let mut command = library.command(build_folder().join("oracle-worker"));
        Ok(Self { child: command.arg(library.path()).stdin(OwnedFd::from(theirs)).spawn()?, socket })
    }
}

/// The sole use of a process, which is kept for the next test unless it dies.
pub(crate) struct Worker {
    library: Library,
    process: Option<Process>,
}

impl Worker {
    pub fn lease(library: &Library) -> Self {
        let library = library.clone().threads(0);
        let idle = IDLE.lock().expect("no panic holds the lock").extract_if(.., |(other, _)| *other == library).next();
        let start = || Process::start(&library).expect("the worker starts");
        Self { process: Some(idle.map_or_else(start, |(_, process)| process)), library }
    }

    /// The error says how the process ended.
    pub fn call(&mut self, command: Command) -> Result<Reply, String> {
        let mut process = self.process.take().ok_or("died earlier")?;
        let sent = wire::send(&mut process.socket, &Request { command: Some(command) });
        match sent.and_then(|()| wire::receive(&mut process.socket)) {
            Ok(reply) => {
                self.process = Some(process);
                Ok(reply)
            }
            Err(error) => {
                let hung = error.kind() == std::io::ErrorKind::WouldBlock;
                let ended = if hung { process.child.kill() } else { Ok(()) }.and_then(|()| process.child.wait());
                let how = ended.map_or_else(|error| error.to_string(), |status| status.to_string());
                Err(format!("{} ({how})", if hung { "hung" } else { "died" }))
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let process = self.process.take().map(|process| (self.library.clone(), process));
        IDLE.lock().expect("no panic holds the lock").extend(process);
    }
}
