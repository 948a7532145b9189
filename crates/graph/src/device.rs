//! The names of devices, whole or in part.

use std::fmt::{self, Display};
use std::str::FromStr;

use tenrill_tensor::{Error, Result, error};

/// `/job:NAME/replica:N/task:N/device:KIND:N`. A part that is left out matches any device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DeviceName {
    pub job: Option<String>,
    pub replica: Option<usize>,
    pub task: Option<usize>,
    pub kind: Option<String>,
    pub index: Option<usize>,
}

impl DeviceName {
    /// The full name of the first device of a process that is in no cluster.
    pub const HOST: &str = "/job:localhost/replica:0/task:0/device:CPU:0";

    /// A device of a process that is in no cluster.
    pub fn local(kind: &str, index: usize) -> Self {
        let (job, kind) = (Some("localhost".into()), Some(kind.into()));
        Self { job, replica: Some(0), task: Some(0), kind, index: Some(index) }
    }

    pub fn is_full(&self) -> bool {
        self.job.is_some() && self.kind.is_some() && [self.replica, self.task, self.index].iter().all(Option::is_some)
    }

    /// Whether `device` has every part that this name has.
    pub fn matches(&self, device: &Self) -> bool {
        self.or(device) == *device
    }

    /// This name, with the parts that it leaves out taken from `other`.
    pub fn or(&self, other: &Self) -> Self {
        Self {
            job: self.job.as_ref().or(other.job.as_ref()).cloned(),
            replica: self.replica.or(other.replica),
            task: self.task.or(other.task),
            kind: self.kind.as_ref().or(other.kind.as_ref()).cloned(),
            index: self.index.or(other.index),
        }
    }

    fn set(&mut self, part: &str) -> Option<()> {
        let number = |text: &str| if text == "*" { Some(None) } else { text.parse().ok().map(Some) };
        let word = |text: &str| {
            let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic())
                && text.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            if text == "*" { Some(None) } else { is_word.then(|| Some(text.to_owned())) }
        };
        match part.split_once(':')? {
            ("job", job) => self.job = word(job)?,
            ("replica", replica) => self.replica = number(replica)?,
            ("task", task) => self.task = number(task)?,
            ("device", device) => {
                let (kind, index) = device.split_once(':').unwrap_or((device, "*"));
                (self.kind, self.index) = (word(kind)?, number(index)?);
            }
            (kind @ ("cpu" | "CPU" | "gpu" | "GPU"), index) => {
                (self.kind, self.index) = (Some(kind.to_ascii_uppercase()), number(index)?);
            }
            _ => return None,
        }
        Some(())
    }
}

impl FromStr for DeviceName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut name = Self::default();
        let is_valid = matches!(text, "" | "/")
            || text.strip_prefix('/').is_some_and(|parts| parts.split('/').all(|part| name.set(part).is_some()));
        if is_valid { Ok(name) } else { Err(error!("{text:?} is not a device name, as \"/device:CPU:0\" is")) }
    }
}

impl Display for DeviceName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.job.iter().try_for_each(|job| write!(f, "/job:{job}"))?;
        self.replica.iter().try_for_each(|replica| write!(f, "/replica:{replica}"))?;
        self.task.iter().try_for_each(|task| write!(f, "/task:{task}"))?;
        match (&self.kind, self.index) {
            (Some(kind), Some(index)) => write!(f, "/device:{kind}:{index}"),
            (Some(kind), None) => write!(f, "/device:{kind}:*"),
            (None, _) => Ok(()),
        }
    }
}
