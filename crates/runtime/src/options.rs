//! How a session runs.

use std::time::Duration;

use tenrill_proto::ConfigProto;

/// Set to 0, this environment variable turns the optimizations off.
const OPTIMIZE_VARIABLE: &str = "TENRILL_OPTIMIZE";
/// The most logical CPU devices.
const MAX_CPU_DEVICES: i32 = 1024;

#[derive(Clone, Debug)]
pub struct SessionOptions {
    /// The most threads that one run uses, its caller included; 0 means one for each core.
    pub threads: usize,
    /// How many logical devices the CPU appears as. They share its cores.
    pub cpu_devices: usize,
    /// Without this every op runs as written: nothing is folded, fused or packed.
    pub optimize: bool,
    /// The longest that a run may take, unless it has a limit of its own.
    pub timeout: Option<Duration>,
}

impl Default for SessionOptions {
    fn default() -> Self {
        let optimize = std::env::var_os(OPTIMIZE_VARIABLE).is_none_or(|value| value != "0");
        Self { threads: 0, cpu_devices: 1, optimize, timeout: None }
    }
}

impl SessionOptions {
    pub fn from_config(config: &ConfigProto) -> Self {
        let timeout = u64::try_from(config.operation_timeout_in_ms).ok().filter(|&millis| millis > 0);
        let threads = usize::try_from(config.intra_op_parallelism_threads).unwrap_or(0);
        let cpu_devices = config.device_count.get("CPU").map_or(1, |&count| count.clamp(1, MAX_CPU_DEVICES) as usize);
        Self { threads, cpu_devices, timeout: timeout.map(Duration::from_millis), ..Self::default() }
    }
}
