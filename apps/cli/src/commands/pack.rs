//! `tierlink pack`.

use std::path::PathBuf;

use serde_json::{Value, json};
use tierlink_deploy::Package;
use tierlink_topology::text::{counted, printable};
use tierlink_topology::units::format_bytes;

use crate::failure::Result;
use crate::output::Output;

/// Pack an application and its files into one ZIP, or show what a package holds
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tierlink pack heat/tierlink.toml -o heat.zip\n  tierlink pack --show heat.zip"
)]
pub(crate) struct Args {
    /// A manifest, a folder with a tierlink.toml, or a package
    #[arg(default_value = ".")]
    application: PathBuf,
    /// The package to write [default: NAME.zip, and an earlier one is kept as NAME-N.zip]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Check the application and list its contents; write nothing
    #[arg(long, conflicts_with = "output")]
    show: bool,
}

pub(crate) fn run(args: Args, output: Output) -> Result {
    let package = Package::open(&args.application)?;
    let mut report = contents_json(&package);
    if args.show {
        return output.report(&report, contents_text(&package));
    }
    let path = args.output.clone().unwrap_or_else(|| format!("{}.zip", package.manifest().name()).into());
    if args.output.is_some() {
        package.write(&path)?;
    } else if let Some(kept) = package.write_keeping_earlier(&path)? {
        output.note(format_args!("the earlier package is kept as {}", kept.display()));
        report["earlier_package"] = json!(kept.to_string_lossy());
    }
    report["package"] = json!(path.to_string_lossy());
    output.report(
        &report,
        format_args!("wrote {} with {}", path.display(), counted(package.entries().len(), "file")),
    )
}

fn contents_json(package: &Package) -> Value {
    let manifest = package.manifest();
    let builds = manifest.builds().iter().map(|build| {
        json!({
            "system": build.system(),
            "program": build.program(),
            "group": build.group(),
            "arguments": manifest.arguments(build),
            "environment": manifest.environment(build),
        })
    });
    let files = package
        .entries()
        .iter()
        .map(|file| json!({ "path": file.path(), "bytes": file.size(), "sha256": file.sha256() }));
    json!({
        "name": manifest.name(),
        "ranks": manifest.constraint().to_string(),
        "memory": manifest.memory(),
        "mpi": manifest.is_mpi(),
        "builds": builds.collect::<Value>(),
        "outputs": manifest.outputs().collect::<Value>(),
        "files": files.collect::<Value>(),
    })
}

fn contents_text(package: &Package) -> String {
    let manifest = package.manifest();
    let ranks = printable(manifest.constraint().to_string().trim());
    let mut lines = vec![
        manifest.name().to_owned(),
        format!("  ranks   {}", if ranks.is_empty() { "any number" } else { &ranks }),
    ];
    lines.extend(manifest.memory().map(|bytes| format!("  memory  {} per rank", format_bytes(bytes))));
    lines.extend(manifest.is_mpi().then(|| "  uses    MPI".to_owned()));
    let word = |text: &str| printable(&shlex::try_quote(text).unwrap_or(text.into()));
    for build in manifest.builds() {
        let group = build.group().map(|group| format!("  for group {group}")).unwrap_or_default();
        let arguments: String = manifest.arguments(build).iter().map(|it| format!(" {}", word(it))).collect();
        lines.push(format!("  build   {}  {}{arguments}{group}", build.system(), build.program()));
        let variables = manifest.environment(build).into_iter();
        lines.extend(variables.map(|(name, value)| format!("          {}={}", printable(name), word(value))));
    }
    lines.extend(manifest.outputs().map(|name| format!("  output  {name}")));
    lines.extend(
        package
            .entries()
            .iter()
            .map(|file| format!("  file    {}  {:>11}  {}", file.sha256(), file.size(), file.path())),
    );
    lines.join("\n")
}
