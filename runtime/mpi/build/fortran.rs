//! Writes `mpif.h` and the source of the modules `mpi` and `mpi_f08`, for MPICH's binary interface and gfortran.
//!
//! The modules hold only declarations. A handle or status of `mpi_f08` lies in memory as the integers of `mpi` do, so both
//! call the same entries.
//!
//! `MPI_SUBARRAYS_SUPPORTED` is false. `mpi_f08` takes large counts, except in `MPI_Op_create_c`,
//! `MPI_Register_datarep_c`, `MPI_Type_get_envelope` and `MPI_Type_get_contents`.

use crate::constants::{self, KINDS, VERSION};
use crate::kinds::{Fortran, Passing};
use crate::table::{Function, Parameter, Table};

/// Ends the names of the procedures behind `mpi_f08`'s generic ones. MPICH's end in `_f08`, and have other sentinels.
pub const F08_SUFFIX: &str = "_t08";

/// The types that `MPI_SIZEOF` takes, by the ends of their symbols in `src/abi/fortran.rs`.
const SIZED_TYPES: [(&str, &str); 12] = [
    ("i1", "integer(1)"),
    ("i2", "integer(2)"),
    ("i4", "integer(4)"),
    ("i8", "integer(8)"),
    ("r4", "real(4)"),
    ("r8", "real(8)"),
    ("r16", "real(16)"),
    ("cx8", "complex(4)"),
    ("cx16", "complex(8)"),
    ("cx32", "complex(16)"),
    ("l4", "logical(4)"),
    ("ch1", "character"),
];

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// `mpif.h` and `mpi`, where handles are integers.
    Integers,
    F08,
}

/// It is valid in fixed and in free form: statements lie in columns 7 to 72, and none is continued.
pub fn header() -> String {
    let functions = ["WTIME", "WTICK"].map(|name| (name, "DOUBLE PRECISION")).into_iter();
    let functions =
        functions.chain(["AINT_ADD", "AINT_DIFF"].map(|name| (name, "INTEGER(MPI_ADDRESS_KIND)")));
    let mut lines =
        [integers(), handles(Style::Integers), sentinels(Style::Integers), predefined_callbacks()].concat();
    for (name, returns) in functions {
        lines.extend([
            format!("EXTERNAL MPI_{name}, PMPI_{name}"),
            format!("{returns} MPI_{name}, PMPI_{name}"),
        ]);
    }
    let lines: String = lines.iter().map(|line| format!("      {line}\n")).collect();
    format!("! MPI for Fortran, on tierlink. It is generated.\n{lines}")
}

pub fn modules(table: &Table) -> String {
    let mut lines =
        vec!["! MPI for Fortran, on tierlink. It is generated from the library's table of functions.".into()];
    lines.extend(["module tierlink_mpi", "implicit none"].map(String::from));
    lines.extend([integers(), predefined_callbacks(), types(), size_of()].concat());
    lines.push(sync_reg());
    lines.push("end module".into());
    for (module, style) in [("mpi", Style::Integers), ("mpi_f08", Style::F08)] {
        lines
            .push(format!("module {module}\nuse, intrinsic :: iso_c_binding, only: c_ptr\nuse tierlink_mpi"));
        lines.push("implicit none\nprivate :: c_ptr".into());
        lines.extend([handles(style), sentinels(style)].concat());
        lines.extend((style == Style::F08).then(callback_interfaces));
        let functions = table.public_functions().filter(|function| function.has_fortran_form());
        lines.extend(functions.map(|function| interface(function, style)));
        lines.extend((style == Style::F08).then(pcontrol));
        lines.push("end module".into());
    }
    lines.join("\n") + "\n"
}

fn parameter(fortran_type: &str, name: &str, value: impl std::fmt::Display) -> [String; 2] {
    [format!("{fortran_type} {name}"), format!("PARAMETER ({name}={value})")]
}

fn integers() -> Vec<String> {
    let field = |constant: constants::Constant| constant.mpich + 1;
    let mut all = vec![
        ("MPI_VERSION", VERSION.0),
        ("MPI_SUBVERSION", VERSION.1),
        ("MPI_INTEGER_KIND", 4),
        ("MPI_ADDRESS_KIND", 8),
        ("MPI_COUNT_KIND", 8),
        ("MPI_OFFSET_KIND", 8),
        ("MPI_STATUS_SIZE", constants::MPI_F_STATUS_SIZE.mpich),
        ("MPI_SOURCE", field(constants::MPI_F_SOURCE)),
        ("MPI_TAG", field(constants::MPI_F_TAG)),
        ("MPI_ERROR", field(constants::MPI_F_ERROR)),
    ];
    for constant in [constants::ERROR_CLASSES, constants::INTEGERS].concat() {
        // Fortran's strings need no room for a null.
        all.push((constant.name, constant.mpich - i32::from(constant.name.starts_with("MPI_MAX_"))));
    }
    all.extend(constants::ATTRIBUTE_KEYS.iter().map(|key| (key.name, key.mpich + 1)));
    all.retain(|(name, _)| {
        !["MPI_T_", "MPI_F_", "MPIX_TOPOLOGY_"].iter().any(|only_c| name.starts_with(only_c))
    });
    let integers = all.into_iter().flat_map(|(name, value)| {
        parameter(
            if name == "MPI_DISPLACEMENT_CURRENT" { "INTEGER(MPI_OFFSET_KIND)" } else { "INTEGER" },
            name,
            value,
        )
    });
    let logicals = ["MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"];
    integers.chain(logicals.into_iter().flat_map(|name| parameter("LOGICAL", name, ".FALSE."))).collect()
}

fn handles(style: Style) -> Vec<String> {
    let mut lines = Vec::new();
    for kind in KINDS {
        for constant in kind.predefined.iter().filter(|constant| !constant.name.starts_with("MPIR_")) {
            let alias = match constant.name {
                "MPI_LONG_LONG_INT" => Some("MPI_LONG_LONG"),
                "MPI_C_FLOAT_COMPLEX" => Some("MPI_C_COMPLEX"),
                _ => None,
            };
            for name in alias.into_iter().chain([constant.name]) {
                let (handle, value) = (kind.c_type, constant.mpich);
                match style {
                    Style::Integers => lines.extend(parameter("INTEGER", name, value)),
                    Style::F08 => {
                        lines.push(format!("type({handle}), parameter :: {name} = {handle}({value})"))
                    }
                }
            }
        }
    }
    lines
}

/// The common blocks of `src/abi/sentinels.rs`.
fn sentinels(style: Style) -> Vec<String> {
    let statuses = match style {
        Style::Integers => {
            ["INTEGER MPI_STATUS_IGNORE(MPI_STATUS_SIZE)", "INTEGER MPI_STATUSES_IGNORE(MPI_STATUS_SIZE,1)"]
        }
        Style::F08 => ["TYPE(MPI_Status) MPI_STATUS_IGNORE", "TYPE(MPI_Status) MPI_STATUSES_IGNORE(1)"],
    };
    let others = [
        "INTEGER MPI_BOTTOM, MPI_IN_PLACE, MPI_BUFFER_AUTOMATIC",
        "INTEGER MPI_UNWEIGHTED(1), MPI_WEIGHTS_EMPTY(1)",
        "INTEGER MPI_ERRCODES_IGNORE(1)",
        "CHARACTER MPI_ARGVS_NULL(1,1), MPI_ARGV_NULL(1)",
        "COMMON /MPIPRIV1/ MPI_BOTTOM, MPI_IN_PLACE, MPI_STATUS_IGNORE",
        "COMMON /MPIPRIV2/ MPI_STATUSES_IGNORE, MPI_ERRCODES_IGNORE",
        "COMMON /MPIPRIVC/ MPI_ARGVS_NULL, MPI_ARGV_NULL",
        "COMMON /MPIFCMB5/ MPI_UNWEIGHTED",
        "COMMON /MPIFCMB9/ MPI_WEIGHTS_EMPTY",
        "COMMON /MPIFCMBA/ MPI_BUFFER_AUTOMATIC",
    ];
    statuses.into_iter().chain(others).map(String::from).collect()
}

fn predefined_callbacks() -> Vec<String> {
    let of_kind =
        |kind| ["DUP", "NULL_COPY", "NULL_DELETE"].map(|action| format!("EXTERNAL MPI_{kind}{action}_FN"));
    let attributes = ["", "COMM_", "TYPE_", "WIN_"].into_iter().flat_map(of_kind);
    attributes.chain(["EXTERNAL MPI_CONVERSION_FN_NULL".to_owned()]).collect()
}

/// The types of `mpi_f08`, which the standard puts into `mpi` as well.
fn types() -> Vec<String> {
    let mut lines = vec![
        "type, bind(c) :: MPI_Status\n  integer, private :: internal(2)\n  integer :: MPI_SOURCE, MPI_TAG, MPI_ERROR\nend type"
            .to_owned(),
    ];
    for handle in KINDS.iter().map(|kind| kind.c_type) {
        lines.push(format!("type, bind(c) :: {handle}\n  integer :: MPI_VAL\nend type"));
        for (operator, name) in [("==", "equal"), ("/=", "unequal")] {
            lines.push(format!(
                "interface operator({operator})\n  elemental logical function {handle}_{name}(left, right)\n    import\n    \
                 type({handle}), intent(in) :: left, right\n  end function\nend interface"
            ));
        }
    }
    lines
}

fn size_of() -> Vec<String> {
    let specific = |(end, fortran_type)| {
        format!(
            "interface MPI_Sizeof\n  subroutine mpi_sizeof_{end}(x, size, ierror)\n    {fortran_type} :: x(..)\n    \
             integer :: size\n    integer, optional :: ierror\n  end subroutine\nend interface"
        )
    };
    SIZED_TYPES.map(specific).to_vec()
}

fn sync_reg() -> String {
    format!(
        "interface\n  subroutine MPI_F_sync_reg(buf)\n    {}\n  end subroutine\nend interface",
        any_type("buf")
    )
}

/// Declares a parameter that takes a variable of any type and rank.
fn any_type(name: &str) -> String {
    format!("!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n    type(*) :: {name}(*)")
}

fn pcontrol() -> String {
    "interface\n  subroutine MPI_Pcontrol(level)\n    integer :: level\n  end subroutine\nend interface"
        .to_owned()
}

fn callback_interfaces() -> String {
    let mut by_kind = String::new();
    let mut add = |name: String, parameters: &str, handle: &str, declarations: &str| {
        by_kind += &format!(
            "  subroutine {name}(handle, {parameters})\n    import\n    type({handle}) :: handle\n    {declarations}\n  end subroutine\n"
        );
    };
    for handle in ["MPI_Comm", "MPI_File", "MPI_Session", "MPI_Win"] {
        add(format!("{handle}_errhandler_function"), "error_code", handle, "integer :: error_code");
    }
    for (prefix, handle) in [("MPI_Comm", "MPI_Comm"), ("MPI_Type", "MPI_Datatype"), ("MPI_Win", "MPI_Win")] {
        let shared = "integer :: keyval, ierror\n    integer(MPI_ADDRESS_KIND) :: extra_state, value";
        add(format!("{prefix}_delete_attr_function"), "keyval, value, extra_state, ierror", handle, shared);
        let copy = format!("{shared}, copy\n    logical :: flag");
        add(
            format!("{prefix}_copy_attr_function"),
            "keyval, extra_state, value, copy, flag, ierror",
            handle,
            &copy,
        );
    }
    include_str!("templates/callbacks.f90").replace("@BY_KIND@", &by_kind)
}

fn interface(function: &Function, style: Style) -> String {
    let name = &function.name;
    if style == Style::Integers {
        let body = procedure(function, name, style, false);
        return format!("interface\n{body}end interface\nprocedure({name}) :: P{name}");
    }
    let large = function.has_large_fortran_form().then(|| (format!("{name}_c{F08_SUFFIX}"), true));
    let (mut bodies, mut references) = (String::new(), String::new());
    for (specific, is_large) in [(format!("{name}{F08_SUFFIX}"), false)].into_iter().chain(large) {
        bodies += &procedure(function, &specific, style, is_large);
        references += &format!("  procedure {specific}\n");
    }
    format!("interface {name}\n{bodies}end interface\ninterface P{name}\n{references}end interface")
}

fn procedure(function: &Function, name: &str, style: Style, is_large: bool) -> String {
    let parameters =
        function.fortran_parameters().map(|each| (each.name.as_str(), declaration(each, style, is_large)));
    let (mut names, mut declarations): (Vec<_>, Vec<_>) = parameters.unzip();
    let (prefix, procedure) = match function.returns.as_deref() {
        Some("f64") => ("double precision ", "function"),
        Some(_) => ("integer(8) ", "function"),
        None => {
            names.push("ierror");
            declarations
                .push(format!("integer{} :: ierror", if style == Style::F08 { ", optional" } else { "" }));
            ("", "subroutine")
        }
    };
    let (names, declarations) = (names.join(", &\n      "), declarations.join("\n    "));
    format!("  {prefix}{procedure} {name}({names})\n    import\n    {declarations}\n  end {procedure}\n")
}

fn declaration(Parameter { name, passing, element, .. }: &Parameter, style: Style, is_large: bool) -> String {
    let mut dimensions = match passing {
        Passing::Array | Passing::OutArray => vec!["*"],
        Passing::Ranges => vec!["3", "*"],
        _ => Vec::new(),
    };
    let fortran_type = match (element.fortran, style) {
        // A base address is an integer or a `c_ptr`, as the program likes.
        _ if element.fortran == Fortran::Choice || name == "baseptr" => return any_type(name),
        (Fortran::Handle | Fortran::Status, Style::F08) if element.c != "MPI_Fint" => {
            format!("type({})", element.c)
        }
        (Fortran::Status, _) if element.c == "MPI_F08_status" => "type(MPI_Status)".to_owned(),
        (Fortran::Status, _) => {
            dimensions.insert(0, "MPI_STATUS_SIZE");
            "integer".to_owned()
        }
        _ if is_large && element.is_widened() => "integer(MPI_COUNT_KIND)".to_owned(),
        (Fortran::Kind(kind), _) => format!("integer({kind})"),
        (Fortran::Logical, _) => "logical".to_owned(),
        (Fortran::Character, _) => "character(len=*)".to_owned(),
        (Fortran::External, _) => "external".to_owned(),
        _ => "integer".to_owned(),
    };
    let dimensions =
        if dimensions.is_empty() { String::new() } else { format!("({})", dimensions.join(", ")) };
    format!("{} :: {name}{dimensions}", fortran_type.replace("MPI_F08_status", "MPI_Status"))
}
