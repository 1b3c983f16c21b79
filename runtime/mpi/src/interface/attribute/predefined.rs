//! The attributes that the library itself sets.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tierlink::Level;

use crate::abi::constants::{MPI_ANY_SOURCE, MPI_PROC_NULL, MPI_WIN_UNIFIED};
use crate::abi::*;
use crate::attribute::Value;
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::process;
use crate::status::MAX_TAG;
use crate::window::{Flavor, Window};

enumeration!(Flavor, Class::RmaFlavor, {
    Create = MPI_WIN_FLAVOR_CREATE,
    Allocate = MPI_WIN_FLAVOR_ALLOCATE,
    Dynamic = MPI_WIN_FLAVOR_DYNAMIC,
    Shared = MPI_WIN_FLAVOR_SHARED,
});

/// The levels below the whole job, from the widest.
const LEVELS: [Level; 3] = [Level::Site, Level::Cluster, Level::Node];
const DEPTH: usize = 1 + LEVELS.len();

pub(crate) trait Predefined: Object {
    /// The attribute whose key has this name in C.
    fn predefined(&self, name: &'static str) -> Result<Option<Value>> {
        Err(not_for::<Self>(name))
    }
}

fn not_for<T: Object>(name: &str) -> Error {
    Error::new(Class::Keyval, format_args!("{name} is no key for a {}", T::KIND.noun))
}

impl Predefined for Datatype {}

impl Predefined for Arc<Comm> {
    fn predefined(&self, name: &'static str) -> Result<Option<Value>> {
        let keep = |name, integers: &[i32]| self.attributes.keep_array(name, bytemuck::cast_slice(integers));
        let integer = match name {
            "MPI_TAG_UB" => MAX_TAG as i32,
            "MPI_HOST" => MPI_PROC_NULL.get(),
            "MPI_IO" => MPI_ANY_SOURCE.get(),
            "MPI_WTIME_IS_GLOBAL" => 0,
            "MPI_APPNUM" => {
                std::env::var("TIERLINK_PROGRAM_INDEX").ok().and_then(|index| index.parse().ok()).unwrap_or(0)
            }
            "MPI_UNIVERSE_SIZE" => process::current()?.world.size() as i32,
            "MPI_LASTUSEDCODE" => codes::last_class(),
            "MPIX_TOPOLOGY_DEPTHS" => {
                return Ok(Some(Value::Pointer(keep(name, &vec![DEPTH as i32; self.size()]))));
            }
            "MPIX_TOPOLOGY_COLORS" => {
                let first = keep("the rows of colors", colors(self).as_flattened());
                let rows: Vec<usize> =
                    (0..self.size()).map(|rank| first + rank * size_of::<[i32; DEPTH]>()).collect();
                return Ok(Some(Value::Pointer(
                    self.attributes.keep_array(name, bytemuck::cast_slice(&rows)),
                )));
            }
            _ => return Err(not_for::<Self>(name)),
        };
        Ok(Some(self.attributes.keep_integer(name, integer.into())))
    }
}

impl Predefined for Arc<Window> {
    fn predefined(&self, name: &'static str) -> Result<Option<Value>> {
        let integer = match name {
            "MPI_WIN_BASE" => return Ok(Some(Value::Pointer(self.base()))),
            "MPI_WIN_SIZE" => self.size() as i64,
            "MPI_WIN_DISP_UNIT" => self.displacement_unit() as i64,
            "MPI_WIN_CREATE_FLAVOR" => self.flavor().encode(Form::C),
            "MPI_WIN_MODEL" => MPI_WIN_UNIFIED.get().into(),
            _ => return Err(not_for::<Self>(name)),
        };
        Ok(Some(self.attributes.keep_integer(name, integer)))
    }
}

/// For each rank, the numbers of its job, site, cluster and node. Each level counts from 0, in the order of the ranks.
fn colors(comm: &Comm) -> Vec<[i32; DEPTH]> {
    let mut colors = vec![[0; DEPTH]; comm.size()];
    for (place, level) in LEVELS.into_iter().enumerate() {
        let mut seen = FxHashMap::default();
        for (rank, row) in colors.iter_mut().enumerate() {
            let next = seen.len() as i32;
            row[1 + place] = *seen.entry(comm.local().location(rank).index(level)).or_insert(next);
        }
    }
    colors
}
