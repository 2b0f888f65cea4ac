//! libmujoco, loaded at run time. Its structs change with each release, so they stay opaque here.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{NonNull, null};

use libloading::Library;

use super::layout::Layout;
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
    reset_to_keyframe: unsafe extern "C" fn(Opaque, Opaque, c_int),
    object_kind: unsafe extern "C" fn(*const c_char) -> c_int,
    name_of: unsafe extern "C" fn(Opaque, c_int, c_int) -> *const c_char,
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
                reset_to_keyframe: *library.get("mj_resetDataKeyframe")?,
                object_kind: *library.get("mju_str2Type")?,
                name_of: *library.get("mj_id2name")?,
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
}

impl Model<'_> {
    pub(super) fn address(&self) -> u64 {
        self.raw.as_ptr() as u64
    }

    /// `T` must be the type of the field, and `offset` must come from this library's [`Layout`].
    unsafe fn field<T>(&self, offset: usize) -> T {
        // SAFETY: as the caller has promised.
        unsafe { self.raw.byte_add(offset).cast().read_unaligned() }
    }

    pub(crate) fn timestep(&self, layout: Layout) -> f64 {
        // SAFETY: the offset was found in a model of the same library.
        unsafe { self.field(layout.timestep) }
    }

    /// The solver, its iterations, and those of its line search.
    pub(crate) fn solver(&self, layout: Layout) -> [c_int; 3] {
        // SAFETY: as above.
        unsafe { self.field(layout.solver) }
    }

    pub(crate) fn set_solver(&mut self, layout: Layout, options: [c_int; 3]) {
        // SAFETY: as above, and nothing else is using the model.
        unsafe { (self.raw.byte_add(layout.solver).cast()).write_unaligned(options) }
    }

    /// Each one's name, which may be empty.
    pub(crate) fn keyframes(&self, layout: Layout) -> Vec<String> {
        // SAFETY: the offset is that of the count's lower half, and MuJoCo checks each id.
        unsafe {
            let kind = (self.api.object_kind)(c"key".as_ptr());
            let names = (0..self.field(layout.keyframes))
                .map(|id| (self.api.name_of)(self.raw.as_ptr(), kind, id));
            Vec::from_iter(names.map(|name| {
                if name.is_null() {
                    String::new()
                } else {
                    text(name)
                }
            }))
        }
    }

    /// The lowest and the highest value of each control.
    pub(crate) fn control_ranges(&self, layout: Layout) -> &[[f64; 2]] {
        match self.len(layout.controls) {
            0 => &[],
            // SAFETY: the field points to a pair for each control, which live as long as the model.
            count => unsafe {
                std::slice::from_raw_parts(self.field(layout.control_ranges), count)
            },
        }
    }

    /// The length of a state, which is time, qpos and qvel.
    pub(crate) fn state_len(&self) -> usize {
        self.len(TIME_QPOS_QVEL)
    }

    pub(crate) fn velocity_len(&self) -> usize {
        self.len(QVEL)
    }

    /// That of the parts of a state that these bits of `mjtState` name.
    pub(super) fn len(&self, parts: c_int) -> usize {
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

/// Where a rollout starts, and what drives it.
pub(crate) struct Start<'a> {
    /// Without one, the model's default state.
    pub keyframe: Option<c_int>,
    /// Added to that state's velocities.
    pub nudge: &'a [f64],
    /// Step after step. When they run out, the last ones stay.
    pub controls: &'a [f64],
}

impl Data<'_> {
    pub(crate) fn roll_out(&mut self, start: &Start, layout: Layout, steps: u32, end: &mut [f64]) {
        let (api, model, data) = (self.model.api, self.model.raw.as_ptr(), self.raw.as_ptr());
        let lengths = (self.model.velocity_len(), self.model.state_len());
        assert_eq!((start.nudge.len(), end.len()), lengths);
        let mut controls = start
            .controls
            .chunks_exact(self.model.len(layout.controls).max(1));
        // SAFETY: the data was made for this model, and the slices have its lengths.
        unsafe {
            match start.keyframe {
                Some(keyframe) => (api.reset_to_keyframe)(model, data, keyframe),
                None => (api.reset_data)(model, data),
            }
            (api.get_state)(model, data, end.as_mut_ptr(), QVEL);
            end.iter_mut()
                .zip(start.nudge)
                .for_each(|(velocity, nudge)| *velocity += nudge);
            (api.set_state)(model, data, end.as_ptr(), QVEL);
            for _ in 0..steps {
                if let Some(now) = controls.next() {
                    (api.set_state)(model, data, now.as_ptr(), layout.controls);
                }
                (api.step)(model, data);
            }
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
