//! Reads the table of functions: the signatures of the `pub fn`s in the interface's modules.

use std::fs;
use std::path::Path;

use syn::{FnArg, Item, ItemFn, Pat, ReturnType, Visibility};

use crate::kinds::{self, Element, Fortran, Passing};

pub struct Function {
    /// Its path within the interface, as `comm::comm_rank`.
    pub path: String,
    /// Its name in C, as `MPI_Comm_rank`.
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// The Rust type of its result, if it returns no error code.
    pub returns: Option<String>,
    pub has_large_form: bool,
}

pub struct Parameter {
    pub name: String,
    pub passing: Passing,
    pub element: Element,
}

impl Function {
    /// Whether it is a large form that is written out, because its parameters differ from the plain form's.
    pub fn is_large_form(&self) -> bool {
        self.name.ends_with("_c")
    }

    pub fn has_fortran_form(&self) -> bool {
        let converts = ["_c2f", "_f2c", "_c2f08", "_f082c"].iter().any(|end| self.name.ends_with(end));
        !self.is_large_form() && !self.name.starts_with("MPI_T_") && !converts
    }

    pub fn c_parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.passing != Passing::Implied)
    }

    pub fn fortran_parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.element.fortran != Fortran::Absent)
    }
}

pub fn read(folder: &Path) -> Vec<Function> {
    let mut functions = Vec::new();
    read_module(&folder.join("mod.rs"), "", &mut functions);
    let names: Vec<String> = functions.iter().map(|function| function.name.clone()).collect();
    for function in &mut functions {
        function.has_large_form &=
            !function.is_large_form() && !names.contains(&format!("{}_c", function.name));
    }
    functions
}

fn read_module(file: &Path, prefix: &str, functions: &mut Vec<Function>) {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    // The compiler explains a syntax error better, and fails on it anyway.
    let Ok(module) = syn::parse_file(&text) else { return };
    for item in module.items {
        match item {
            Item::Fn(item) if matches!(item.vis, Visibility::Public(_)) => {
                functions.push(function(&item, prefix))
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

fn function(item: &ItemFn, prefix: &str) -> Function {
    let rust_name = item.sig.ident.to_string();
    let (family, rest) = rust_name.strip_prefix("mpix_").map_or(("MPI", &*rust_name), |rest| ("MPIX", rest));
    let parameter = |argument: &FnArg| {
        let FnArg::Typed(argument) = argument else { panic!("{rust_name} cannot be a method") };
        let Pat::Ident(name) = &*argument.pat else { panic!("each parameter of {rust_name} needs a name") };
        let (passing, element) = kinds::classify(&argument.ty);
        let name = name.ident.to_string().trim_start_matches("r#").trim_matches('_').to_owned();
        Parameter { name, passing, element }
    };
    let parameters: Vec<Parameter> = item.sig.inputs.iter().map(parameter).collect();
    let ReturnType::Type(_, returns) = &item.sig.output else { panic!("{rust_name} must return something") };
    Function {
        path: format!("{prefix}{rust_name}"),
        name: format!("{family}_{}{}", rest[..1].to_uppercase(), &rest[1..]),
        has_large_form: parameters.iter().any(|parameter| parameter.element.c != parameter.element.large),
        parameters,
        returns: kinds::returned(returns),
    }
}
