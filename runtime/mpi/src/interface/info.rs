//! Info objects.

use parking_lot::Mutex;

use crate::abi::constants::{MPI_MAX_INFO_KEY, MPI_MAX_INFO_VAL};
use crate::abi::*;
use crate::info::Info;

object!(Mutex<Info>, INFO, {
    fn named(_: &str) -> Result<Option<Self>> {
        Ok(Some(Mutex::new(environment())))
    }
});

object!(@decode Info, Mutex<Info>, |handle, name| {
    look_up::<Mutex<Info>>(handle, name)?.map(|info| info.lock().clone()).unwrap_or_default()
});

impl Encode for Info {
    fn encode(self, form: Form) -> i64 {
        Mutex::new(self).encode(form)
    }
}

/// How this process was started.
fn environment() -> Info {
    let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let hints = [
        ("command", words.next()),
        ("argv", Some(words.collect::<Vec<_>>().join(" "))),
        ("host", Some(super::environment::host_name())),
        ("arch", Some(std::env::consts::ARCH.to_owned())),
        ("wdir", std::env::current_dir().ok().map(|folder| folder.display().to_string())),
    ];
    let is_valid = |value: &String| (1..MPI_MAX_INFO_VAL.get() as usize).contains(&value.len());
    hints.into_iter().filter_map(|(key, value)| Some((key, value.filter(is_valid)?))).collect()
}

/// Fortran's keys and values lose their leading blanks too.
fn trimmed(text: &str, form: Form) -> &str {
    if form.is_fortran() { text.trim_start_matches(' ') } else { text }
}

fn checked_key(key: &str, form: Form) -> Result<&str> {
    let (key, most) = (trimmed(key, form), MPI_MAX_INFO_KEY.get() as usize);
    if key.is_empty() || key.len() > most {
        return Err(Error::new(
            Class::InfoKey,
            format_args!("a key has 1 to {most} bytes, not {}", key.len()),
        ));
    }
    Ok(key)
}

fn value_of(info: &Mutex<Info>, key: &str, form: Form) -> Result<Option<String>> {
    Ok(info.lock().get(checked_key(key, form)?).map(str::to_owned))
}

pub fn info_create(info: Out<Info>) -> Result<()> {
    info.set(Info::default());
    Ok(())
}

pub fn info_create_env(_argc: ArgumentCount, _argv: Arguments, info: Out<Info>) -> Result<()> {
    info.set(environment());
    Ok(())
}

pub fn info_dup(info: &Mutex<Info>, newinfo: Out<Info>) -> Result<()> {
    newinfo.set(info.lock().clone());
    Ok(())
}

pub fn info_free(info: HandleMut<Mutex<Info>>) -> Result<()> {
    info.free()
}

pub fn info_set(info: &Mutex<Info>, key: String, value: String, form: Form) -> Result<()> {
    let (key, value, most) =
        (checked_key(&key, form)?, trimmed(&value, form), MPI_MAX_INFO_VAL.get() as usize);
    if value.len() > most {
        let cause = format_args!("a value has at most {most} bytes, not {}", value.len());
        return Err(Error::new(Class::InfoValue, cause));
    }
    info.lock().set(key, value);
    Ok(())
}

pub fn info_delete(info: &Mutex<Info>, key: String, form: Form) -> Result<()> {
    let removed = info.lock().remove(checked_key(&key, form)?);
    removed.map(drop).ok_or_else(|| Error::new(Class::InfoNokey, format_args!("the key {key:?} is not set")))
}

pub fn info_get(
    info: &Mutex<Info>,
    key: String,
    valuelen: usize,
    value: TextOut,
    flag: Out<bool>,
    form: Form,
) -> Result<()> {
    let found = value_of(info, &key, form)?;
    flag.set(found.is_some());
    found.map_or(Ok(()), |found| value.set(&found, valuelen + 1).map(drop))
}

pub fn info_get_string(
    info: &Mutex<Info>,
    key: String,
    buflen: InOut<usize>,
    value: TextOut,
    flag: Out<bool>,
    form: Form,
) -> Result<()> {
    let found = value_of(info, &key, form)?;
    flag.set(found.is_some());
    found.map_or(Ok(()), |found| value.set_with_length(&found, &buflen))
}

pub fn info_get_valuelen(
    info: &Mutex<Info>,
    key: String,
    valuelen: Out<usize>,
    flag: Out<bool>,
    form: Form,
) -> Result<()> {
    flag.set(value_of(info, &key, form)?.inspect(|found| valuelen.set(found.len())).is_some());
    Ok(())
}

pub fn info_get_nkeys(info: &Mutex<Info>, nkeys: Out<usize>) -> Result<()> {
    nkeys.set(info.lock().iter().len());
    Ok(())
}

pub fn info_get_nthkey(info: &Mutex<Info>, n: usize, key: TextOut) -> Result<()> {
    let info = info.lock();
    let Some((found, _)) = info.iter().nth(n) else {
        return Err(Error::new(
            Class::Arg,
            format_args!("there is no key {n} among {} keys", info.iter().len()),
        ));
    };
    key.set(found, MPI_MAX_INFO_KEY.get() as usize + 1).map(drop)
}
