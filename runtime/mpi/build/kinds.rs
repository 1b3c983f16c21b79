//! What each type of parameter is in C and in Fortran. The head of `src/interface/mod.rs` lists the types.

use syn::{GenericArgument, PathArguments, Type};

/// A number, a handle or anything else that a parameter passes one or several of.
#[derive(Debug, Clone)]
pub struct Element {
    pub c: String,
    /// In the form for large counts.
    pub large: String,
    pub fortran: Fortran,
}

impl Element {
    /// Whether it is an `int` that has 64 bits in the large form.
    pub fn is_widened(&self) -> bool {
        self.c == "int" && self.large != "int"
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fortran {
    Integer,
    /// An integer of the kind with this name.
    Kind(&'static str),
    Logical,
    Handle,
    Status,
    Character,
    /// A buffer of any type.
    Choice,
    External,
    Absent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Passing {
    Value,
    /// By a pointer, through which the call only reads.
    In,
    Out,
    InOut,
    Array,
    OutArray,
    /// An array of triplets.
    Ranges,
    /// The program passes nothing for it.
    Implied,
}

/// The name of a type without references, and its one generic argument.
fn split(ty: &Type) -> (String, Option<&Type>) {
    let segment = match ty {
        Type::Reference(reference) => return split(&reference.elem),
        Type::Path(path) => path.path.segments.last().expect("a path has a segment"),
        _ => panic!("a parameter's type must be one of those that src/interface/mod.rs lists"),
    };
    let argument = match &segment.arguments {
        PathArguments::AngleBracketed(arguments) => {
            arguments.args.iter().find_map(|argument| match argument {
                GenericArgument::Type(ty) => Some(ty),
                _ => None,
            })
        }
        _ => None,
    };
    (segment.ident.to_string(), argument)
}

/// The type that a function returns, or `None` for a `Result`.
pub fn returned(ty: &Type) -> Option<String> {
    Some(split(ty).0).filter(|name| name != "Result")
}

pub fn classify(ty: &Type) -> (Passing, Element) {
    let (name, argument) = split(ty);
    if let Some(argument) = argument {
        let (inner, element) = classify(argument);
        let passing = match name.as_str() {
            "Out" => Passing::Out,
            "InOut" | "HandleMut" => Passing::InOut,
            "Array" => Passing::Array,
            "OutArray" | "HandlesMut" => Passing::OutArray,
            _ => inner,
        };
        return (passing, element);
    }
    let passing = match name.as_str() {
        "Buf" | "StatusIn" | "String" | "PathBuf" | "FortranStatusIn" | "F08StatusIn" => Passing::In,
        "TextOut" | "DetachedBuffer" => Passing::Out,
        "BufMut" | "StatusOut" | "StatusMut" | "FortranStatusMut" | "F08StatusMut" => Passing::InOut,
        "Statuses" => Passing::OutArray,
        "Ranges" => Passing::Ranges,
        "Form" => Passing::Implied,
        _ => Passing::Value,
    };
    (passing, element(&name))
}

fn element(name: &str) -> Element {
    const ADDRESS: Fortran = Fortran::Kind("MPI_ADDRESS_KIND");
    let with_large = |c: &str, large: &str, fortran| Element { c: c.into(), large: large.into(), fortran };
    let plain = |c: &str, fortran| with_large(c, c, fortran);
    match name {
        "Aint" | "isize" => plain("MPI_Aint", ADDRESS),
        "Offset" => plain("MPI_Offset", Fortran::Kind("MPI_OFFSET_KIND")),
        "Count" | "i64" => plain("MPI_Count", Fortran::Kind("MPI_COUNT_KIND")),
        "Length" | "Wide" => with_large("int", "MPI_Count", Fortran::Integer),
        "Displacement" => with_large("int", "MPI_Aint", Fortran::Integer),
        "WideAint" => with_large("MPI_Aint", "MPI_Count", ADDRESS),
        "bool" => plain("int", Fortran::Logical),
        "Pointer" | "ExtraState" => plain("void *", ADDRESS),
        "OldPointer" => plain("void *", Fortran::Integer),
        "OldAint" => plain("MPI_Aint", Fortran::Integer),
        "Comm" | "Group" | "Datatype" | "Op" | "Request" | "Message" | "Info" | "File" | "Session" => {
            plain(&format!("MPI_{name}"), Fortran::Handle)
        }
        "Window" => plain("MPI_Win", Fortran::Handle),
        "ErrorHandler" => plain("MPI_Errhandler", Fortran::Handle),
        "Buf" | "BufMut" | "DetachedBuffer" => plain("void", Fortran::Choice),
        "StatusIn" | "StatusOut" | "StatusMut" | "Statuses" => plain("MPI_Status", Fortran::Status),
        "FortranStatusIn" | "FortranStatusMut" => plain("MPI_Fint", Fortran::Status),
        "F08StatusIn" | "F08StatusMut" => plain("MPI_F08_status", Fortran::Status),
        "String" | "PathBuf" | "TextOut" => plain("char", Fortran::Character),
        "Argc" => plain("int *", Fortran::Absent),
        "Argv" => plain("char ***", Fortran::Absent),
        "ArgumentCount" => plain("int", Fortran::Absent),
        "Arguments" => plain("char **", Fortran::Absent),
        "Strings" => plain("char **", Fortran::Choice),
        "StringLists" => plain("char ***", Fortran::Choice),
        "Form" => plain("", Fortran::Absent),
        _ if name.ends_with("Function") => {
            // `CommCopyAttrFunction` is `MPI_Comm_copy_attr_function`.
            let rest = name[1..].chars().map(|letter| match letter.is_uppercase() {
                true => format!("_{}", letter.to_ascii_lowercase()),
                false => letter.to_string(),
            });
            let c = format!("MPI_{}{}", &name[..1], rest.collect::<String>());
            let suffix = if matches!(name, "UserFunction" | "DatarepConversionFunction") { "_c" } else { "" };
            with_large(&format!("{c} *"), &format!("{c}{suffix} *"), Fortran::External)
        }
        // Ranks, tags, indices and enumerations.
        _ => plain("int", Fortran::Integer),
    }
}
