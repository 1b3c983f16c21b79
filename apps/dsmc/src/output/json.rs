//! The JSON form of the results.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::case::Case;
use crate::flow::{Equilibrium, Flow};
use crate::study::Results;
use tierlink_farm::Usage;

const VERSION: u32 = 1;

#[derive(Serialize)]
#[serde(untagged)]
enum Document<'a> {
    Single {
        version: u32,
        #[serde(flatten)]
        flow: &'a Flow,
    },
    Sweep {
        version: u32,
        unfinished: usize,
        sweep: &'a [Flow],
    },
}

#[derive(Serialize)]
struct Fields<'a> {
    flow_rate: Option<f64>,
    flow_rate_error: Option<f64>,
    poiseuille_coefficient: Option<f64>,
    poiseuille_coefficient_error: Option<f64>,
    mass_flow: Option<f64>,
    mass_flow_error: Option<f64>,
    knudsen_number: f64,
    mean_free_path: Option<f64>,
    equilibrium: Option<Equilibrium>,
    realizations: usize,
    met_target: bool,
    particle_steps_per_second: f64,
    #[serde(flatten)]
    usage: &'a Usage,
    case: &'a Case,
    warnings: Vec<String>,
}

impl Serialize for Results {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.flows() {
            [flow] if self.unfinished() == 0 => Document::Single { version: VERSION, flow },
            sweep => Document::Sweep { version: VERSION, unfinished: self.unfinished(), sweep },
        }
        .serialize(serializer)
    }
}

impl Serialize for Flow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (coefficient, coefficient_error) = self.poiseuille_coefficient().unzip();
        let (mass_flow, mass_flow_error) = self.mass_flow().unzip();
        Fields {
            flow_rate: self.flow_rate().map(|rate| rate.mean()),
            flow_rate_error: self.flow_rate().and_then(|rate| rate.standard_error()),
            poiseuille_coefficient: coefficient,
            poiseuille_coefficient_error: coefficient_error.flatten(),
            mass_flow,
            mass_flow_error: mass_flow_error.flatten(),
            knudsen_number: 1.0 / self.case().width,
            mean_free_path: self.case().scales().map(|si| si.gap() / self.case().width),
            equilibrium: self.equilibrium(),
            realizations: self.realizations(),
            met_target: self.met_target(),
            particle_steps_per_second: self.particle_steps_per_second(),
            usage: self.usage(),
            case: self.case(),
            warnings: self.case().warnings(),
        }
        .serialize(serializer)
    }
}

/// What decides the files of a run.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    /// The cases that are finished, and those that are not.
    pub finished: usize,
    pub unfinished: usize,
    /// Whether the field is drawn, as it is in a run whose summary states a Knudsen number.
    pub has_picture: bool,
}

impl Extent {
    pub fn new(finished: usize, unfinished: usize) -> Self {
        Self { finished, unfinished, has_picture: true }
    }

    /// Of a stored summary, or `None` if the file is no summary of this format.
    pub fn read(path: &Path) -> Option<Self> {
        let summary: Value = serde_json::from_reader(BufReader::new(File::open(path).ok()?)).ok()?;
        let flows = summary["sweep"].as_array().map_or(std::slice::from_ref(&summary), Vec::as_slice);
        let is_flow = |flow: &Value| flow.get("flow_rate").is_some() && flow["case"]["per_cell"].is_u64();
        (summary["version"] == VERSION && !flows.is_empty() && flows.iter().all(is_flow)).then(|| Self {
            finished: flows.len(),
            unfinished: summary["unfinished"].as_u64().unwrap_or(0) as usize,
            has_picture: flows[0].get("knudsen_number").is_some(),
        })
    }

    pub fn is_sweep(self) -> bool {
        self.finished > 1 || self.unfinished > 0
    }
}
