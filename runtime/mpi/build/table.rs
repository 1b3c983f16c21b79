//! Reads the table of functions: the signatures of the `pub fn`s in the interface's modules.

use std::fs;
use std::path::Path;

use syn::{FnArg, Item, ItemFn, Pat, ReturnType, Type, Visibility};

use crate::direct::{self, Direct};
use crate::kinds::{self, Element, Fortran, Passing};

/// The functions that programs built for MPICH may import, and that are neither direct nor written in the interface.
/// A program is loaded only if all that it imports exists. A name that the interface has is ignored here.
const IMPORTS: &str = include_str!("imports.txt");

pub struct Table {
    pub functions: Vec<Function>,
    pub direct: Vec<Direct>,
    /// The names of those that only return an error.
    pub missing: Vec<&'static str>,
}

impl Table {
    /// Those that the headers declare.
    pub fn public_functions(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| !function.is_private())
    }
}

#[derive(Clone)]
pub struct Function {
    /// What the head comment of its module says before any colon or full stop.
    pub chapter: String,
    /// Its path within the interface, as `comm::comm_rank`.
    pub path: String,
    /// Its name in C, as `MPI_Comm_rank`.
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// The Rust type of its result, if it returns no error code.
    pub returns: Option<String>,
    pub has_large_form: bool,
    pub collective: Option<CollectiveForm>,
}

/// One of the three forms of a collective, which the interface describes once.
#[derive(Clone, Copy)]
pub struct CollectiveForm {
    /// The function in `interface::collective::forms` that carries out the description.
    pub function: &'static str,
    /// How many parameters follow those of the description.
    pub further_parameters: usize,
}

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub passing: Passing,
    pub element: Element,
    pub is_reference: bool,
}

impl Function {
    pub fn is_unsupported(&self) -> bool {
        self.path.starts_with("unsupported::")
    }

    /// Whether only MPICH's own libraries for C++ and Fortran call it.
    pub fn is_private(&self) -> bool {
        self.path.starts_with("mpich_bindings::")
    }

    /// Whether it is a large form that is written out, because its parameters differ from the plain form's.
    pub fn is_large_form(&self) -> bool {
        self.name.ends_with("_c")
    }

    pub fn has_fortran_form(&self) -> bool {
        let converts = ["_c2f", "_f2c", "_c2f08", "_f082c"].iter().any(|end| self.name.ends_with(end));
        !self.is_large_form() && !self.is_private() && !converts
    }

    /// Whether `mpi_f08` can tell the large form from the plain one, by an integer of another kind.
    pub fn has_large_fortran_form(&self) -> bool {
        self.has_large_form && self.parameters.iter().any(|parameter| parameter.element.is_widened())
    }

    pub fn c_parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.passing != Passing::Implied)
    }

    pub fn fortran_parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.element.fortran != Fortran::Absent)
    }
}

pub fn read(folder: &Path) -> Table {
    let mut functions = Vec::new();
    read_module(&folder.join("mod.rs"), "", &mut functions);
    let names: Vec<String> = functions.iter().map(|function| function.name.clone()).collect();
    for function in &mut functions {
        function.has_large_form &=
            !function.is_large_form() && !names.contains(&format!("{}_c", function.name));
    }
    let is_written = |name: &str| {
        let is_large_form =
            |function: &Function| function.has_large_form && name.strip_suffix("_c") == Some(&function.name);
        functions.iter().any(|function| function.name == name || is_large_form(function))
    };
    let missing = IMPORTS.split_whitespace().filter(|name| !is_written(name)).collect();
    Table { functions, direct: direct::all(), missing }
}

fn read_module(file: &Path, prefix: &str, functions: &mut Vec<Function>) {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    // The compiler explains a syntax error better, and fails on it anyway.
    let Ok(module) = syn::parse_file(&text) else { return };
    let head = text.lines().next().and_then(|line| line.strip_prefix("//! ")).unwrap_or(prefix);
    let chapter = head.split([':', '.']).next().unwrap_or(head);
    for item in module.items {
        match item {
            Item::Fn(item) if matches!(item.vis, Visibility::Public(_)) => {
                let function = function(&item, prefix, chapter);
                match function.returns.as_deref() {
                    Some("Described") => functions.extend(collective_forms(&function)),
                    _ => functions.push(function),
                }
            }
            Item::Mod(item) if item.content.is_none() => {
                let plain = file.with_file_name(format!("{}.rs", item.ident));
                let file = if plain.exists() { plain } else { plain.with_extension("").join("mod.rs") };
                read_module(&file, &format!("{prefix}{}::", item.ident), functions);
            }
            _ => {}
        }
    }
}

fn function(item: &ItemFn, prefix: &str, chapter: &str) -> Function {
    let rust_name = item.sig.ident.to_string();
    let has_family = rust_name.starts_with("mpix_") || rust_name.starts_with("mpii_");
    let (family, rest) = if has_family {
        (rust_name[..4].to_uppercase(), &rust_name[5..])
    } else {
        ("MPI".to_owned(), &*rust_name)
    };
    let parameter = |argument: &FnArg| {
        let FnArg::Typed(argument) = argument else { panic!("{rust_name} cannot be a method") };
        let Pat::Ident(name) = &*argument.pat else { panic!("each parameter of {rust_name} needs a name") };
        let (passing, element) = kinds::classify(&argument.ty);
        let name = name.ident.to_string().trim_start_matches("r#").trim_matches('_').to_owned();
        Parameter { name, passing, element, is_reference: matches!(*argument.ty, Type::Reference(_)) }
    };
    let parameters: Vec<Parameter> = item.sig.inputs.iter().map(parameter).collect();
    let ReturnType::Type(_, returns) = &item.sig.output else { panic!("{rust_name} must return something") };
    Function {
        chapter: chapter.to_owned(),
        path: format!("{prefix}{rust_name}"),
        name: format!("{family}_{}{}", rest[..1].to_uppercase(), &rest[1..]),
        has_large_form: parameters.iter().any(|parameter| parameter.element.c != parameter.element.large),
        parameters,
        returns: kinds::returned(returns),
        collective: None,
    }
}

fn collective_forms(described: &Function) -> [Function; 3] {
    let parameter = |name: &str, kind: &str| {
        let (passing, element) = kinds::classify(&syn::parse_str(kind).expect("it is a type"));
        Parameter { name: name.to_owned(), passing, element, is_reference: false }
    };
    let (info, request) = (parameter("info", "Info"), parameter("request", "Out<Request>"));
    let form = |name: String, function, further: &[Parameter]| Function {
        name,
        parameters: [&described.parameters, further].concat(),
        returns: None,
        collective: Some(CollectiveForm { function, further_parameters: further.len() }),
        ..described.clone()
    };
    let name = &described.name;
    [
        form(name.clone(), "blocking", &[]),
        form(
            format!("MPI_I{}", name["MPI_".len()..].to_lowercase()),
            "non_blocking",
            std::slice::from_ref(&request),
        ),
        form(format!("{name}_init"), "persistent", &[info, request]),
    ]
}
