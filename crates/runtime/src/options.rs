//! How a session runs.

use std::time::Duration;

use tenrill_proto::ConfigProto;

/// Set to 0, this environment variable turns the optimizations off.
const OPTIMIZE_VARIABLE: &str = "TENRILL_OPTIMIZE";

#[derive(Clone, Debug)]
pub struct SessionOptions {
    /// The most threads that one run uses, its caller included; 0 means one for each core.
    pub threads: usize,
    /// Without this every op runs as written: nothing is folded, fused or packed.
    pub optimize: bool,
    /// The longest that a run may take, unless it has a limit of its own.
    pub timeout: Option<Duration>,
}

impl Default for SessionOptions {
    fn default() -> Self {
        let optimize = std::env::var_os(OPTIMIZE_VARIABLE).is_none_or(|value| value != "0");
        Self { threads: 0, optimize, timeout: None }
    }
}

impl SessionOptions {
    pub fn from_config(config: &ConfigProto) -> Self {
        let timeout = u64::try_from(config.operation_timeout_in_ms).ok().filter(|&millis| millis > 0);
        let threads = usize::try_from(config.intra_op_parallelism_threads).unwrap_or(0);
        Self { threads, timeout: timeout.map(Duration::from_millis), ..Self::default() }
    }
}
