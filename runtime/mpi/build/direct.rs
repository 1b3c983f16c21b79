//! C functions that convert no arguments and call no error handler, so that many share one body.

use crate::constants::KINDS;

/// The tool interface. Each line is the function in `src/abi/tools.rs` that answers, and the prototype.
const TOOLS: &str = include_str!("tools.txt");

pub struct Direct {
    pub name: String,
    pub returns: &'static str,
    /// With their brackets.
    pub parameters: String,
    /// The path of its body within `abi`.
    pub body: String,
}

pub fn all() -> Vec<Direct> {
    let direct = |name: String, returns, parameters: String, body: &str| Direct {
        name,
        returns,
        parameters,
        body: body.into(),
    };
    let mut all =
        vec![direct("MPI_Pcontrol".into(), "int", "(const int level, ...)".into(), "direct::succeed")];
    for kind in KINDS {
        let (c_type, prefix) = (kind.c_type, kind.c_type.replace("Datatype", "Type"));
        for (to_integer, from_integer) in [("c2f", "f2c"), ("toint", "fromint")] {
            all.push(direct(
                format!("{prefix}_{to_integer}"),
                "int",
                format!("({c_type} handle)"),
                "direct::same_handle",
            ));
            all.push(direct(
                format!("{prefix}_{from_integer}"),
                c_type,
                "(int handle)".into(),
                "direct::same_handle",
            ));
        }
    }
    for line in TOOLS.lines() {
        let (body, prototype) = line.split_once(' ').expect("a line has a body and a prototype");
        let (name, parameters) = prototype.split_at(prototype.find('(').expect("a prototype has parameters"));
        all.push(direct(name.into(), "int", parameters.into(), &format!("tools::{body}")));
    }
    all
}
