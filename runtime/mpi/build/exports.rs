//! Writes the Rust source of the symbols, which `src/exports.rs` includes.
//!
//! Each function gets a module. Its `run` takes one word for each of the function's parameters, and then the lengths of
//! Fortran's strings. Each form has an entry that puts its arguments into that order.

use crate::fortran::F08_SUFFIX;
use crate::kinds::{Fortran, Passing};
use crate::table::{Function, Parameter, Table};

pub fn source(table: &Table) -> String {
    let direct =
        table.direct.iter().map(|each| format!("export!(crate::abi::{}: {1} P{1});\n", each.body, each.name));
    let missing = table.missing.iter().map(|name| missing_module(name));
    table.functions.iter().map(module).chain(direct).chain(missing).collect()
}

fn missing_module(name: &str) -> String {
    format!(
        "mod {name} {{\nuse super::*;\n\
         static FUNCTION: Function = Function {{ name: {name:?}, run: unsupported, recipient: |_, _| recipient(Owner::Comm(None)) }};\n\
         unsafe extern \"C-unwind\" fn C(caller: f64) -> i32 {{ unsafe {{ FUNCTION.enter(Form::C, &[], caller) }} }}\n\
         export!(C: {name} P{name});\n}}\n"
    )
}

fn is_string(parameter: &Parameter) -> bool {
    parameter.element.fortran == Fortran::Character
}

fn is_detached_buffer(parameter: &Parameter) -> bool {
    parameter.element.fortran == Fortran::Choice && parameter.passing == Passing::Out
}

fn has_length(parameter: &Parameter) -> bool {
    is_string(parameter) || is_detached_buffer(parameter)
}

/// The expression for the `Word` of a parameter, from `form` and `words`.
fn word(function: &Function, index: usize) -> String {
    let parameter = &function.parameters[index];
    let lengths_before = function.parameters[..index].iter().filter(|other| has_length(other)).count();
    let length = match has_length(parameter) {
        true => format!("words[{}]", function.parameters.len() + lengths_before),
        false => "0".to_owned(),
    };
    format!("Word {{ bits: words[{index}], length: {length}, form, name: {:?} }}", parameter.name)
}

/// The expression that converts the arguments and calls the interface.
fn call(function: &Function) -> String {
    let count = function.parameters.len();
    let arguments = |indices: std::ops::Range<usize>| {
        indices.map(|index| argument(function, index)).collect::<Vec<_>>().join(", ")
    };
    let path = format!("crate::interface::{}", function.path);
    let Some(form) = function.collective else { return format!("{path}({})", arguments(0..count)) };
    // A description's last parameter is the communicator, which the form needs too.
    let described = count - form.further_parameters;
    let (description, rest) = (arguments(0..described), arguments(described - 1..count));
    format!("crate::interface::collective::forms::{}({path}({description})?, {rest})", form.function)
}

fn argument(function: &Function, index: usize) -> String {
    let (parameter, word) = (&function.parameters[index], word(function, index));
    match parameter.is_reference && parameter.element.c == "MPI_Comm" {
        true => format!("&HeldComm::from_word({word})?.0"),
        false => format!("Argument::from_word({word})?"),
    }
}

fn module(function: &Function) -> String {
    let (name, call) = (&function.name, call(function));
    let mut text = format!("mod {name} {{\nuse super::*;\n#[allow(unused_unsafe)]\n");
    text += &match &function.returns {
        Some(returns) => format!(
            "unsafe fn run(form: Form, words: &[usize]) -> Result<{}> {{ unsafe {{ Ok({call}) }} }}\n",
            result_type(returns)
        ),
        None => format!(
            "unsafe fn run(form: Form, words: &[usize]) -> Result<()> {{ unsafe {{ {call} }} }}\n\
             #[allow(unused_unsafe)]\n\
             unsafe fn find(form: Form, words: &[usize]) -> Recipient {{ unsafe {{ recipient({}) }} }}\n\
             static FUNCTION: Function = Function {{ name: {name:?}, run, recipient: find }};\n",
            owner(function)
        ),
    };
    let form = if function.is_large_form() { "Large" } else { "C" };
    text += &entry(function, form);
    text += &format!("export!({form}: {name} P{name});\n");
    if function.has_large_form {
        text += &entry(function, "Large");
        text += &format!("export!(Large: {name}_c P{name}_c);\n");
    }
    if function.has_fortran_form() {
        text += &fortran_symbols(function);
    }
    text + "}\n"
}

fn fortran_symbols(function: &Function) -> String {
    let (name, mut text) = (function.name.to_lowercase(), entry(function, "Fortran"));
    text += &format!("export!(Fortran: {name}_ p{name}_);\n");
    if function.parameters.iter().any(|parameter| parameter.name == "baseptr") {
        text += &format!("export!(Fortran: {name}_cptr_ p{name}_cptr_);\n");
    }
    if function.has_large_fortran_form() {
        text += &entry(function, "LargeFortran");
        text += &format!("export!(LargeFortran: {name}_c{F08_SUFFIX}_);\n");
    }
    match function.parameters.iter().any(is_detached_buffer) {
        true => format!("{text}{}export!(F08: {name}{F08_SUFFIX}_);\n", entry(function, "F08")),
        false => format!("{text}export!(Fortran: {name}{F08_SUFFIX}_);\n"),
    }
}

fn result_type(returns: &str) -> String {
    if returns == "f64" { returns.to_owned() } else { format!("crate::abi::{returns}") }
}

/// The expression for the argument whose error handler hears of a failure.
fn owner(function: &Function) -> String {
    let first_input = |types: &[&str]| {
        let is_input = |parameter: &Parameter| matches!(parameter.passing, Passing::Value | Passing::InOut);
        let mut parameters = function.parameters.iter().enumerate();
        parameters.find(|(_, parameter)| is_input(parameter) && types.contains(&parameter.element.c.as_str()))
    };
    let passed_handler =
        || first_input(&["MPI_Errhandler"]).filter(|(_, found)| found.passing == Passing::Value);
    match first_input(&["MPI_Comm", "MPI_Win", "MPI_File", "MPI_Session"]).or_else(passed_handler) {
        Some((index, parameter)) => {
            let is_pointer = parameter.passing == Passing::InOut;
            let kind = &parameter.element.c["MPI_".len()..];
            format!("Owner::{kind}({}.handle({is_pointer}))", word(function, index))
        }
        None if function.name.starts_with("MPI_File_") => "Owner::File(None)".to_owned(),
        None => "Owner::Comm(None)".to_owned(),
    }
}

/// The function that the symbols of one form jump to. `name` is the form, or `F08` for that kind of Fortran.
fn entry(function: &Function, name: &str) -> String {
    let form = if name == "F08" { "Fortran" } else { name };
    let is_fortran = form.ends_with("Fortran");
    let (mut parameters, mut words) = (Vec::new(), Vec::new());
    let mut pass = |name: String, is_passed: bool| {
        words.push(if is_passed { name.clone() } else { "0".to_owned() });
        parameters.extend(is_passed.then_some(name));
    };
    for (index, parameter) in function.parameters.iter().enumerate() {
        let is_absent = is_fortran && parameter.element.fortran == Fortran::Absent;
        pass(format!("word{index}"), parameter.passing != Passing::Implied && !is_absent);
    }
    let strings = function.parameters.iter().filter(|parameter| is_string(parameter)).count();
    (0..strings).for_each(|index| pass(format!("length{index}"), is_fortran));
    if function.parameters.iter().any(is_detached_buffer) {
        let is_f08 = matches!(name, "F08" | "LargeFortran");
        words.push(if is_f08 { "size_of::<usize>()" } else { "0" }.to_owned());
    }
    let words = format!("Form::{form}, &[{}]", words.join(", "));
    let (returns, body) = match &function.returns {
        Some(returns) => (result_type(returns), format!("run({words}).unwrap_or_default()")),
        None if is_fortran => {
            parameters.insert(parameters.len() - strings, "ierror".to_owned());
            ("()".to_owned(), format!("tell_fortran(ierror, FUNCTION.enter({words}, caller))"))
        }
        None => ("i32".to_owned(), format!("FUNCTION.enter({words}, caller)")),
    };
    let returns = if returns == "()" { String::new() } else { format!("-> {returns}") };
    let parameters: String = parameters.iter().map(|name| format!("{name}: usize, ")).collect();
    format!(
        "unsafe extern \"C-unwind\" fn {name}({parameters}caller: f64) {returns} {{ unsafe {{ {body} }} }}\n"
    )
}
