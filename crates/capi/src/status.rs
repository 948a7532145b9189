//! `TF_Status`.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int, c_void};

use tenrill_tensor::{Code, Error};

use crate::boundary::{Text, c_string};

const OK: c_int = 0;

/// An OK status has no message and no payloads.
#[derive(Default)]
pub struct Status {
    code: c_int,
    message: Option<CString>,
    payloads: BTreeMap<CString, CString>,
}

impl Status {
    #[inline]
    pub fn report(&mut self, error: Option<&Error>) {
        match error {
            Some(error) => self.set(error.code() as c_int, error.message().replace('\0', "\\0").as_bytes()),
            None if self.code == OK => {}
            None => self.set(OK, b""),
        }
    }

    /// For a status that a program has set.
    pub fn to_result(&self) -> Result<(), Error> {
        use Code::*;
        #[rustfmt::skip]
        const CODES: [Code; 16] = [
            Cancelled, Unknown, InvalidArgument, DeadlineExceeded, NotFound, AlreadyExists, PermissionDenied,
            ResourceExhausted, FailedPrecondition, Aborted, OutOfRange, Unimplemented, Internal, Unavailable, DataLoss,
            Unauthenticated,
        ];
        let Some(message) = &self.message else { return Ok(()) };
        let code = CODES.into_iter().find(|&code| code as c_int == self.code);
        Err(Error::new(code.unwrap_or(Unknown), message.to_string_lossy()))
    }

    fn set(&mut self, code: c_int, message: &[u8]) {
        *self = Self { code, message: (code != OK).then(|| c_string(message)), payloads: BTreeMap::new() };
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_NewStatus() -> Box<Status> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn TF_DeleteStatus(_: Option<Box<Status>>) {}

#[unsafe(no_mangle)]
extern "C" fn TF_SetStatus(status: Option<&mut Status>, code: c_int, message: Text) {
    if let Some(status) = status {
        status.set(code, message.bytes());
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_MakeInternalErrorStatus(status: Option<&mut Status>, message: Text) {
    TF_SetStatus(status, Code::Internal as c_int, message);
}

#[unsafe(no_mangle)]
extern "C" fn TF_SetStatusFromIOError(status: Option<&mut Status>, errno: c_int, context: Text) {
    let error = Error::from(std::io::Error::from_raw_os_error(errno));
    let reason = error.message().split(" (os error").next().unwrap_or_default();
    if let Some(status) = status {
        let code = if errno == 0 { OK } else { error.code() as c_int };
        status.set(code, &[context.bytes(), b"; ", reason.as_bytes()].concat());
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_SetPayload(status: Option<&mut Status>, key: Text, value: Text) {
    if let Some(status) = status.filter(|status| status.code != OK) {
        status.payloads.insert(c_string(key.bytes()), c_string(value.bytes()));
    }
}

type PayloadVisitor = unsafe extern "C" fn(*const c_char, *const c_char, *mut c_void);

#[unsafe(no_mangle)]
unsafe extern "C" fn TF_ForEachPayload(status: Option<&Status>, visit: Option<PayloadVisitor>, capture: *mut c_void) {
    let Some((status, visit)) = status.zip(visit) else { return };
    for (key, value) in &status.payloads {
        // SAFETY: the caller's function gets two C strings and the caller's pointer.
        unsafe { visit(key.as_ptr(), value.as_ptr(), capture) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn TF_GetCode(status: Option<&Status>) -> c_int {
    status.map_or(Code::InvalidArgument as c_int, |status| status.code)
}

#[unsafe(no_mangle)]
extern "C" fn TF_Message(status: Option<&Status>) -> *const c_char {
    status.map_or(c"the status is null", |status| status.message.as_deref().unwrap_or_default()).as_ptr()
}
