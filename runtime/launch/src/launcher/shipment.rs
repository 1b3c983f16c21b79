//! What goes to the nodes with a job's programs: what wrappers run, shared libraries, and the files that the user names.
//!
//! A node that sees the launcher's very file (the same path, size, inode and time) uses it in place. What a
//! wrapper runs under `/usr`, `/opt`, `/bin` or `/sbin` stays the node's own. `--ship` follows links, and
//! cannot go with `--wdir`.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::files::is_path;
use crate::login::Route;
use crate::mpi::{self, Installation};
use crate::program::Lookup;
use crate::protocol::{Executable, Input, Links, MovedArgument, PrivateFolder, Staged, Task};
use crate::remote::{Connection, Connector, StagedFile};
use crate::shipping::libraries::{self, Library};
use crate::shipping::tree::{Tree, below_working_dir};
use crate::shipping::wrappers;
use crate::{Error, Job, Program, Result};

const SEARCH_PATH: &str = "LD_LIBRARY_PATH";

/// Local files, each with the name that it has in a folder on a node.
#[derive(Default)]
pub(super) struct NamedFiles {
    files: Vec<Arc<StagedFile>>,
    names: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

impl NamedFiles {
    pub(super) fn open(tree: Tree, connector: &Connector) -> Result<Self> {
        let (sources, names): (Vec<_>, _) = tree.files.into_iter().unzip();
        let files = sources.iter().map(|file| connector.staged_file(file, "input")).collect::<Result<_>>()?;
        Ok(Self { files, names, folders: tree.folders })
    }

    pub(super) fn files(&self) -> &[Arc<StagedFile>] {
        &self.files
    }

    pub(super) fn private_folder(&self, staged: Vec<Staged>, outputs: &[PathBuf]) -> PrivateFolder {
        let inputs = self.names.iter().zip(&self.files).zip(staged);
        PrivateFolder {
            inputs: inputs
                .map(|((name, local), file)| Input { file, name: name.into(), executable: local.executable })
                .collect(),
            folders: self.folders.iter().map(Into::into).collect(),
            outputs: outputs.iter().map(Into::into).collect(),
        }
    }

    fn has(&self, path: &Path) -> bool {
        below_working_dir(path).is_some_and(|name| self.names.contains(&name) || self.folders.contains(&name))
    }
}

/// An argument that names a file or folder, and is rewritten on nodes that do not see that.
struct Argument {
    index: usize,
    /// As in `--input=`.
    prefix: OsString,
    /// What it names, among the `files`.
    name: PathBuf,
    files: NamedFiles,
}

/// One program of the job.
pub(super) struct Shipment {
    program: Program,
    executable: Option<Arc<StagedFile>>,
    arguments: Vec<Argument>,
    /// Every executable that is shipped, and its libraries. Those are listed only if the job leaves this machine.
    runnable: Vec<(Arc<StagedFile>, OnceLock<Vec<Library>>)>,
    library_folder: Option<PathBuf>,
    has_mpi: bool,
}

/// Sorts what [`Job::ship`] names into the files of the ranks' working directory, and the paths that arguments name.
pub(super) fn sort_shipped(job: &Job) -> Result<(Tree, Vec<PathBuf>)> {
    let here = env::current_dir().unwrap_or_default();
    let (mut tree, mut named) = (Tree::default(), Vec::new());
    if !job.shipped.is_empty() && job.programs.iter().any(|program| program.working_dir.is_some()) {
        let cause =
            "--ship fills the ranks' working directory, so --wdir cannot name another; start in that folder";
        return Err(Error::Input(cause.to_owned()));
    }
    for path in &job.shipped {
        let mut words = job.programs.iter().flat_map(|program| &program.args);
        let is_named = below_working_dir(path).is_none() && words.any(|word| mention(word, path).is_some());
        match below_working_dir(path.strip_prefix(&here).unwrap_or(path)) {
            _ if is_named => named.push(path.clone()),
            Some(name) => tree.add(path, &name)?,
            None => {
                return Err(Error::Input(format!(
                    "the ranks could not find {}: it is outside the working directory, and no argument names it; \
                     make a link to it here, and ship that",
                    path.display()
                )));
            }
        }
    }
    // A script looks for its modules and data beside itself, so it goes where those go.
    if !tree.files.is_empty() {
        for script in job.programs.iter().flat_map(|program| wrappers::scripts(program.name(), &program.args))
        {
            if let Some(name) = below_working_dir(script) {
                tree.add(script, &name)?;
            }
        }
    }
    Ok((tree, named))
}

/// If `word` is `path` or something in it, perhaps after a `=`: the text before that, and the part below `path`.
fn mention<'a>(word: &'a OsStr, path: &Path) -> Option<(&'a OsStr, &'a Path)> {
    let after_equals = word.as_bytes().iter().position(|&byte| byte == b'=').map(|at| at + 1);
    [0].into_iter().chain(after_equals).find_map(|start| {
        let (prefix, rest) = word.as_bytes().split_at(start);
        Some((OsStr::from_bytes(prefix), Path::new(OsStr::from_bytes(rest)).strip_prefix(path).ok()?))
    })
}

impl Shipment {
    /// `inputs` are the files of the working directory, and `named` the other paths to ship.
    pub(super) fn new(
        job: &Job,
        program: &Program,
        inputs: &NamedFiles,
        named: &[PathBuf],
        connector: &Connector,
    ) -> Result<Self> {
        let mut this = Self {
            program: program.clone(),
            executable: None,
            arguments: Vec::new(),
            runnable: Vec::new(),
            library_folder: job.library_folder.clone(),
            has_mpi: job.mpi,
        };
        if let Lookup::Shipped(path) = program.lookup() {
            let file = this.executable.insert(connector.staged_file(path, "program")?);
            if !file.executable {
                return Err(Error::Input(format!("the program {} is not executable", path.display())));
            }
        }
        // A job with a folder of its own lists all that it needs, and its arguments are relative to that folder.
        if job.folder.is_some() {
            return Ok(this);
        }
        let folder = program.working_dir.clone().unwrap_or_default();
        let wrapped = wrappers::programs_among(program.name(), &program.args, &folder);
        for (index, word) in program.args.iter().enumerate() {
            let mentioned = named.iter().find_map(|path| Some((path.clone(), mention(word, path)?)));
            let is_wrapped = wrapped.contains(&index) && !inputs.has(word.as_ref());
            let wrapped = is_wrapped.then(|| (folder.join(word), ("".as_ref(), "".as_ref())));
            let Some((source, (prefix, below))) = mentioned.or(wrapped) else { continue };
            let (mut tree, mut name) =
                (Tree::default(), PathBuf::from(source.file_name().unwrap_or("root".as_ref())));
            tree.add(&source, &name)?;
            name.extend(below);
            let files = NamedFiles::open(tree, connector)?;
            this.arguments.push(Argument { index, prefix: prefix.into(), name, files });
        }
        let files = this.arguments.iter().flat_map(|argument| &argument.files.files);
        let runnable =
            this.executable.iter().chain(files).chain(&inputs.files).filter(|file| file.executable);
        this.runnable = runnable.map(|file| (Arc::clone(file), OnceLock::new())).collect();
        Ok(this)
    }

    /// Whether the program may look for files in its working directory. tierlink's own commands know where theirs are.
    pub(super) fn expects_launcher_dir(&self) -> bool {
        self.program.working_dir.is_none() && !matches!(self.program.lookup(), Lookup::Agent)
    }

    /// Ships what the node lacks. `copied` are the inputs, if the ranks start in a folder with copies of those.
    pub(super) async fn task(
        &self,
        connector: &Connector,
        connection: &mut Connection,
        copied: Option<&NamedFiles>,
        ranks: Vec<usize>,
    ) -> Result<Task> {
        let staged = connector.stage(connection, self.executable.as_slice()).await?.pop();
        let executable = match (self.program.lookup(), staged) {
            (Lookup::Shipped(path), Some(file)) if copied.is_some_and(|inputs| inputs.has(path)) => {
                Executable::Input(path.into(), file)
            }
            (Lookup::OnPath(name), _) => Executable::OnPath(name.to_owned()),
            (_, staged) => staged.map_or(Executable::Agent, Executable::Staged),
        };
        let mut moved = Vec::new();
        for Argument { index, prefix, name, files } in &self.arguments {
            let staged = connector.stage(connection, &files.files).await?;
            let is_relative = Path::new(&self.program.args[*index]).is_relative();
            if !staged.iter().all(Staged::is_in_place) || copied.is_some() && is_relative {
                let links = files.names.iter().map(Into::into).zip(staged).collect();
                moved.push(MovedArgument { index: *index, prefix: prefix.clone(), name: name.into(), links });
            }
        }
        let working_dir = self.program.working_dir.as_deref().map(super::prepare::absolute).transpose()?;
        Ok(Task {
            ranks,
            executable,
            args: self.program.args.clone(),
            moved,
            libraries: self.lacking_libraries(connector, connection).await?,
            variables: self.program.variables.clone().into_iter().collect(),
            working_dir: working_dir.map(Into::into),
        })
    }

    async fn lacking_libraries(&self, connector: &Connector, connection: &mut Connection) -> Result<Links> {
        if connector.route(connection.node) == Route::Local && self.library_folder.is_none() {
            return Ok(Links::new());
        }
        let search_path = self.program.variable(SEARCH_PATH.as_ref());
        let mut lacking = BTreeMap::new();
        for (executable, needed) in &self.runnable {
            let needed = needed.get_or_init(|| {
                self.program.libraries_of(executable.path(), self.library_folder.as_deref(), self.has_mpi)
            });
            let found = connector.finds_libraries(connection, executable, search_path, needed).await?;
            for (library, _) in needed.iter().zip(found).filter(|(_, found)| !found) {
                let file = connector.staged_file(library.file.path.as_ref(), "library")?;
                lacking.entry(library.name.clone()).or_insert(file);
            }
        }
        let (names, files): (Vec<_>, Vec<_>) = lacking.into_iter().unzip();
        Ok(names.into_iter().zip(connector.stage(connection, &files).await?).collect())
    }
}

impl Program {
    /// The local files that are shipped for it: its executable if that is given as a path, and what it runs as a wrapper.
    pub fn files(&self) -> Vec<PathBuf> {
        let folder = self.working_dir.clone().unwrap_or_default();
        let wrapped = wrappers::programs_among(self.name(), &self.args, &folder);
        let executable = if let Lookup::Shipped(path) = self.lookup() { Some(path.to_owned()) } else { None };
        executable
            .into_iter()
            .chain(wrapped.into_iter().map(|index| folder.join(&self.args[index])))
            .collect()
    }

    /// The shared libraries that `executable` loads with this program's variables, as the loader names them and as files.
    /// Those that are installed here or linked by their path are left out, and with [`mpi`](Job::mpi) so are MPICH's.
    pub fn own_libraries(&self, executable: &Path, mpi: bool) -> Vec<(OsString, PathBuf)> {
        let all = self.libraries_of(executable, None, mpi).into_iter();
        all.map(|library| (library.name, PathBuf::from(library.file.path)))
            .filter(|(name, path)| !is_path(name) && !libraries::is_installed(path))
            .collect()
    }

    fn libraries_of(&self, executable: &Path, first_folder: Option<&Path>, mpi: bool) -> Vec<Library> {
        let users = self.variable(SEARCH_PATH.as_ref()).cloned().or_else(|| env::var_os(SEARCH_PATH));
        // To the loader, an empty entry is the working directory.
        let users = users.filter(|path| !path.is_empty());
        let search_path: Vec<OsString> = first_folder.map(Into::into).into_iter().chain(users).collect();
        // What stands in for MPICH's libraries is preloaded, so that neither they nor all that they need are listed.
        let installation = mpi.then(|| Installation::for_running(None, mpi::given_library().as_deref()));
        let preloaded = installation.and_then(|found| Some(found.ok()?.substitutes(executable)));
        libraries::needed_by(
            executable,
            Some(&search_path.join(":".as_ref())),
            &preloaded.unwrap_or_default(),
        )
    }
}
