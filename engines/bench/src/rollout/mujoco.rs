//! libmujoco, loaded at run time. Its structs change with each release, so they stay opaque here.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{NonNull, null};

use libloading::Library;

use crate::process::Message;
use crate::{Error, Result};

/// Bits of `mjtState` that no release has moved.
const TIME_QPOS_QVEL: c_int = 0b111;
const QVEL: c_int = 0b100;
/// Beside the library: in Python's wheel, and in MuJoCo's own and conda-forge's builds.
const PLUGIN_FOLDERS: [&str; 2] = ["plugin", "../bin/mujoco_plugin"];

type Opaque = *mut c_void;
type Handler = extern "C" fn(*const c_char);

pub(crate) struct Mujoco {
    pub version: String,
    load_xml: unsafe extern "C" fn(*const c_char, *const c_void, *mut c_char, c_int) -> Opaque,
    load_binary: unsafe extern "C" fn(*const c_char, *const c_void) -> Opaque,
    delete_model: unsafe extern "C" fn(Opaque),
    make_data: unsafe extern "C" fn(Opaque) -> Opaque,
    delete_data: unsafe extern "C" fn(Opaque),
    reset_data: unsafe extern "C" fn(Opaque, Opaque),
    state_size: unsafe extern "C" fn(Opaque, c_int) -> c_int,
    get_state: unsafe extern "C" fn(Opaque, Opaque, *mut f64, c_int),
    set_state: unsafe extern "C" fn(Opaque, Opaque, *const f64, c_int),
    step: unsafe extern "C" fn(Opaque, Opaque),
}

pub(crate) struct Model<'a> {
    api: &'a Mujoco,
    raw: NonNull<c_void>,
}

pub(crate) struct Data<'a> {
    model: &'a Model<'a>,
    raw: NonNull<c_void>,
}

// SAFETY: MuJoCo only reads a model while it simulates, and changing one takes `&mut`.
unsafe impl Sync for Model<'_> {}
// SAFETY: an mjData belongs to no particular thread.
unsafe impl Send for Data<'_> {}

thread_local! {
    static WARNINGS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// What MuJoCo has warned of on this thread since the last call.
pub(crate) fn take_warnings() -> Vec<String> {
    WARNINGS.take()
}

fn text(message: *const c_char) -> String {
    // SAFETY: every caller has a terminated string from MuJoCo.
    let message = unsafe { CStr::from_ptr(message) };
    message.to_string_lossy().trim().to_owned()
}

extern "C" fn on_warning(message: *const c_char) {
    WARNINGS.with_borrow_mut(|warnings| warnings.push(text(message)));
}

/// MuJoCo does not allow this to return.
extern "C" fn on_error(message: *const c_char) {
    Message::Failed(Error::Engine(format!("MuJoCo stopped: {}", text(message)))).send();
    std::process::exit(1);
}

fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap_or_default()
}

/// Why MuJoCo refused a model, in its own words.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    #[error("{message}")]
    Compiler { message: String },
    /// The reader of compiled models has no other way to say why.
    #[error("{}", .0.join("; "))]
    Warnings(Vec<String>),
}

impl Mujoco {
    /// The library stays loaded for the life of the process.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Self::bind(path).map_err(|error| {
            let cause = std::error::Error::source(&error);
            let cause = cause.map_or(error.to_string(), ToString::to_string);
            Error::Engine(format!(
                "the tool mujoco is not libmujoco 3 or later: {cause}"
            ))
        })
    }

    fn bind(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: the operator chose the library, and each type is that of mujoco.h. The
        // handlers are set before any other thread can call it.
        unsafe {
            let library: &Library = Box::leak(Box::new(Library::new(path)?));
            **library.get::<*mut Handler>("mju_user_warning")? = on_warning;
            **library.get::<*mut Handler>("mju_user_error")? = on_error;
            let version: unsafe extern "C" fn() -> *const c_char =
                *library.get("mj_versionString")?;
            let load_plugins: unsafe extern "C" fn(*const c_char, *const c_void) =
                *library.get("mj_loadAllPluginLibraries")?;
            for folder in PLUGIN_FOLDERS.map(|folder| path.with_file_name(folder)) {
                load_plugins(c_path(&folder).as_ptr(), null());
            }
            Ok(Self {
                version: text(version()),
                load_xml: *library.get("mj_loadXML")?,
                load_binary: *library.get("mj_loadModel")?,
                delete_model: *library.get("mj_deleteModel")?,
                make_data: *library.get("mj_makeData")?,
                delete_data: *library.get("mj_deleteData")?,
                reset_data: *library.get("mj_resetData")?,
                state_size: *library.get("mj_stateSize")?,
                get_state: *library.get("mj_getState")?,
                set_state: *library.get("mj_setState")?,
                step: *library.get("mj_step")?,
            })
        }
    }

    pub(crate) fn load(&self, path: &Path) -> Result<Model<'_>, LoadError> {
        let (name, mut message) = (c_path(path), [0; 2048]);
        // SAFETY: the name is terminated, and the buffer is longer than MuJoCo is told.
        let raw = unsafe {
            match path.extension().is_some_and(|extension| extension == "mjb") {
                true => (self.load_binary)(name.as_ptr(), null()),
                false => (self.load_xml)(name.as_ptr(), null(), message.as_mut_ptr(), 2047),
            }
        };
        match (NonNull::new(raw), text(message.as_ptr())) {
            (Some(raw), _) => Ok(Model { api: self, raw }),
            (None, message) if message.is_empty() => Err(LoadError::Warnings(take_warnings())),
            (None, message) => Err(LoadError::Compiler { message }),
        }
    }

    /// Finds the options in this release's `mjModel`, by compiling a model that gives them
    /// unmistakable values. `scratch` is a path for its file.
    pub(crate) fn layout(&self, scratch: &Path) -> Result<Layout> {
        const TIMESTEP: f64 = 0.001_234_567_89;
        const COUNTS: [c_int; 2] = [1_234_567_891, 1_987_654_321];
        /// Far beyond where any release has had them.
        const REACH: usize = 4096;
        let [iterations, ls_iterations] = COUNTS;
        let probe = format!(
            r#"<mujoco><option timestep="{TIMESTEP}" solver="CG" iterations="{iterations}" ls_iterations="{ls_iterations}"/></mujoco>"#
        );
        std::fs::write(scratch, probe)?;
        let model = self
            .load(scratch)
            .map_err(|error| Error::Engine(error.to_string()))?;
        std::fs::remove_file(scratch)?;
        // SAFETY: since 3.0 an mjModel is zeroed when it is made, and is larger than REACH.
        let bytes = unsafe { std::slice::from_raw_parts(model.raw.as_ptr().cast::<u8>(), REACH) };
        let find = |wanted: &[u8]| bytes.windows(wanted.len()).position(|at| at == wanted);
        let solver =
            [super::Solver::Cg as c_int, iterations, ls_iterations].map(c_int::to_ne_bytes);
        match (find(&TIMESTEP.to_ne_bytes()), find(solver.as_flattened())) {
            (Some(timestep), Some(solver)) => Ok(Layout { timestep, solver }),
            _ => Err(Error::Engine(format!(
                "Kiln cannot find the solver's options in MuJoCo {}; use a standard, double-precision build",
                self.version
            ))),
        }
    }
}

/// Offsets in an `mjModel`.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    timestep: usize,
    /// `solver`, `iterations` and `ls_iterations`, in a row.
    solver: usize,
}

impl Model<'_> {
    pub(crate) fn timestep(&self, layout: Layout) -> f64 {
        // SAFETY: the offset was found in a model of the same library.
        unsafe { self.raw.byte_add(layout.timestep).cast().read_unaligned() }
    }

    pub(crate) fn set_solver(&mut self, layout: Layout, options: [c_int; 3]) {
        // SAFETY: as above, and nothing else is using the model.
        unsafe { (self.raw.byte_add(layout.solver).cast()).write_unaligned(options) }
    }

    /// The length of a state, which is time, qpos and qvel.
    pub(crate) fn state_len(&self) -> usize {
        self.len(TIME_QPOS_QVEL)
    }

    pub(crate) fn velocity_len(&self) -> usize {
        self.len(QVEL)
    }

    fn len(&self, parts: c_int) -> usize {
        // SAFETY: the model is live.
        unsafe { (self.api.state_size)(self.raw.as_ptr(), parts) as usize }
    }

    pub(crate) fn data(&self) -> Result<Data<'_>> {
        // SAFETY: the model is live.
        let raw = NonNull::new(unsafe { (self.api.make_data)(self.raw.as_ptr()) });
        let raw = raw.ok_or_else(|| Error::Engine("MuJoCo cannot allocate its data".into()))?;
        Ok(Data { model: self, raw })
    }
}

impl Data<'_> {
    /// Takes `steps` steps from the model's default state with these velocities.
    pub(crate) fn roll_out(&mut self, velocities: &[f64], steps: u32, end: &mut [f64]) {
        let (api, model, data) = (self.model.api, self.model.raw.as_ptr(), self.raw.as_ptr());
        let lengths = (self.model.velocity_len(), self.model.state_len());
        assert_eq!((velocities.len(), end.len()), lengths);
        // SAFETY: the data was made for this model, and the slices have its lengths.
        unsafe {
            (api.reset_data)(model, data);
            (api.set_state)(model, data, velocities.as_ptr(), QVEL);
            (0..steps).for_each(|_| (api.step)(model, data));
            (api.get_state)(model, data, end.as_mut_ptr(), TIME_QPOS_QVEL);
        }
    }
}

impl Drop for Model<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing borrows it any more.
        unsafe { (self.api.delete_model)(self.raw.as_ptr()) }
    }
}

impl Drop for Data<'_> {
    fn drop(&mut self) {
        // SAFETY: this is its only owner.
        unsafe { (self.model.api.delete_data)(self.raw.as_ptr()) }
    }
}
