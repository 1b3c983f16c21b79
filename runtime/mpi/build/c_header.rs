//! Writes `mpi.h`, for MPICH's binary interface.

use crate::constants::{self, Constant, KINDS, VERSION};
use crate::kinds::{Fortran, Passing};
use crate::table::{Function, Parameter, Table};

pub fn source(table: &Table) -> String {
    include_str!("templates/mpi.h")
        .replace("@VERSIONS@", &versions())
        .replace("@CONSTANTS@", &all_constants())
        .replace("@PROTOTYPES@", &prototypes(table))
        .replace("@CONVERSIONS@", &conversions())
}

fn versions() -> String {
    let (version, subversion, own) = (VERSION.0, VERSION.1, env!("CARGO_PKG_VERSION"));
    format!(
        "#define MPI_VERSION {version}\n#define MPI_SUBVERSION {subversion}\n#define TIERLINK_VERSION \"{own}\""
    )
}

fn all_constants() -> String {
    let mut text = String::new();
    for kind in KINDS {
        for Constant { name, mpich, .. } in kind.predefined {
            text += &format!("#define {name} (({}){mpich:#010x})\n", kind.c_type);
        }
        text += "\n";
    }
    for list in
        [constants::ERROR_CLASSES, constants::INTEGERS, constants::ATTRIBUTE_KEYS, constants::TOOL_INTEGERS]
    {
        for Constant { name, mpich, .. } in list {
            text += &if *mpich < 0 {
                format!("#define {name} ({mpich})\n")
            } else {
                format!("#define {name} {mpich}\n")
            };
        }
        text += "\n";
    }
    for Constant { name, mpich, .. } in constants::ADDRESSES {
        let target = if name.contains("STATUS") { "MPI_Status" } else { "void" };
        text += &format!("#define {name} (({target} *){mpich})\n");
    }
    text
}

/// Older releases of MPICH have these only as macros, so a program that called them could not run on those.
fn conversions() -> String {
    let mut text = String::new();
    for c_type in KINDS.iter().map(|kind| kind.c_type).filter(|&c_type| c_type != "MPI_File") {
        let prefix = c_type.replace("Datatype", "Type");
        for profiled in ["", "P"] {
            text += &format!("#define {profiled}{prefix}_c2f(handle) ((MPI_Fint)(handle))\n");
            text += &format!("#define {profiled}{prefix}_f2c(handle) (({c_type})(handle))\n");
        }
    }
    text
}

fn prototypes(table: &Table) -> String {
    let mut text = String::new();
    let mut declare = |returns: &str, name: &str, parameters: &str| {
        text += &format!("{returns} {name}{parameters};\n{returns} P{name}{parameters};\n");
    };
    for function in table.public_functions() {
        let returns = match function.returns.as_deref() {
            Some("f64") => "double",
            Some("Aint") => "MPI_Aint",
            _ => "int",
        };
        declare(returns, &function.name, &parameters(function, function.is_large_form()));
        if function.has_large_form {
            declare(returns, &format!("{}_c", function.name), &parameters(function, true));
        }
    }
    table.direct.iter().for_each(|direct| declare(direct.returns, &direct.name, &direct.parameters));
    text
}

fn parameters(function: &Function, is_large: bool) -> String {
    let all: Vec<String> =
        function.c_parameters().map(|parameter| declaration(parameter, is_large)).collect();
    if all.is_empty() { "(void)".to_owned() } else { format!("({})", all.join(", ")) }
}

fn declaration(Parameter { name, passing, element, .. }: &Parameter, is_large: bool) -> String {
    let c_type = if is_large { &element.large } else { &element.c };
    let declaration = match passing {
        // The standard declares a pointer to a pointer as `void *`, to spare programs a cast.
        Passing::Out if c_type == "void *" => format!("void *{name}"),
        Passing::Value | Passing::Implied => format!("{c_type} {name}"),
        Passing::In => format!("const {c_type} *{name}"),
        Passing::Out | Passing::InOut => format!("{c_type} *{name}"),
        Passing::Array => format!("const {c_type} {name}[]"),
        Passing::OutArray if element.fortran == Fortran::Status => format!("{c_type} *{name}"),
        Passing::OutArray => format!("{c_type} {name}[]"),
        Passing::Ranges => format!("{c_type} {name}[][3]"),
    };
    declaration.replace("* ", "*")
}
