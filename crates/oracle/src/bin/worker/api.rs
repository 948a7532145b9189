//! The C functions that the worker calls, looked up in either library.

use std::ffi::{OsStr, c_char, c_int, c_void};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

/// A pointer to any of the library's objects.
pub type Handle = *mut c_void;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Output {
    pub operation: Handle,
    pub index: c_int,
}

#[repr(C)]
pub struct Buffer {
    pub data: *const u8,
    pub length: usize,
    pub deallocator: Option<unsafe extern "C" fn(*mut c_void, usize)>,
}

/// A `TF_TString`.
pub type StringSlot = [u64; 3];

macro_rules! api {
    ($($field:ident = $symbol:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Api {
            $(pub $field: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
            _library: Library,
        }

        impl Api {
            /// # Safety
            /// The file implements TensorFlow's C API.
            pub unsafe fn load(path: &OsStr) -> Result<Self, libloading::Error> {
                // SAFETY: the caller's promise; the types are those of the headers.
                unsafe {
                    let library = Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL)?;
                    Ok(Self { $($field: *library.get(stringify!($symbol))?,)* _library: library })
                }
            }
        }
    };
}

api! {
    new_status = TF_NewStatus() -> Handle;
    code = TF_GetCode(Handle) -> c_int;
    message = TF_Message(Handle) -> *const c_char;
    all_ops = TF_GetAllOpList() -> *mut Buffer;
    delete_buffer = TF_DeleteBuffer(*mut Buffer);
    allocate_tensor = TF_AllocateTensor(c_int, *const i64, c_int, usize) -> Handle;
    delete_tensor = TF_DeleteTensor(Handle);
    tensor_type = TF_TensorType(Handle) -> c_int;
    rank = TF_NumDims(Handle) -> c_int;
    dim = TF_Dim(Handle, c_int) -> i64;
    byte_size = TF_TensorByteSize(Handle) -> usize;
    data = TF_TensorData(Handle) -> *mut u8;
    string_init = TF_StringInit(*mut StringSlot);
    string_copy = TF_StringCopy(*mut StringSlot, *const u8, usize);
    string_data = TF_StringGetDataPointer(*const StringSlot) -> *const u8;
    string_size = TF_StringGetSize(*const StringSlot) -> usize;
    new_graph = TF_NewGraph() -> Handle;
    delete_graph = TF_DeleteGraph(Handle);
    operation = TF_GraphOperationByName(Handle, *const c_char) -> Handle;
    new_import_options = TF_NewImportGraphDefOptions() -> Handle;
    import = TF_GraphImportGraphDef(Handle, *const Buffer, Handle, Handle);
    new_session_options = TF_NewSessionOptions() -> Handle;
    set_config = TF_SetConfig(Handle, *const u8, usize, Handle);
    new_session = TF_NewSession(Handle, Handle, Handle) -> Handle;
    load_saved_model = TF_LoadSessionFromSavedModel(
        Handle, *const Buffer, *const c_char, *const *const c_char, c_int, Handle, *mut Buffer, Handle
    ) -> Handle;
    run = TF_SessionRun(
        Handle, *const Buffer, *const Output, *const Handle, c_int, *const Output, *mut Handle, c_int, *const Handle,
        c_int, *mut Buffer, Handle
    );
    delete_session = TF_DeleteSession(Handle, Handle);
}
