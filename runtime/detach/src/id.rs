//! The id of a detached job.

use std::fmt;
use std::str::FromStr;

use rustix::rand::{GetRandomFlags, getrandom};

use crate::error::{Error, Result};

const NAME_DIGITS: usize = 10;

/// `NAME`, or `NAME@HOST` for a job that was detached to another host.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobId {
    pub(crate) name: String,
    pub(crate) host: Option<String>,
}

impl JobId {
    pub(crate) fn new(host: Option<String>) -> Result<Self> {
        let mut random = [0u8; NAME_DIGITS / 2];
        getrandom(&mut random, GetRandomFlags::empty())
            .map_err(|errno| Error::system("make an id")(errno.into()))?;
        Ok(Self { name: random.iter().map(|byte| format!("{byte:02x}")).collect(), host })
    }
}

impl FromStr for JobId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, host) =
            text.trim().split_once('@').map_or((text.trim(), None), |(name, host)| (name, Some(host)));
        if name.len() != NAME_DIGITS
            || !name.bytes().all(|digit| digit.is_ascii_hexdigit())
            || host == Some("")
        {
            return Err(Error::Input(
                "expected an id that --detach has printed, such as 3f9a1c07d2 or 3f9a1c07d2@host".into(),
            ));
        }
        Ok(Self { name: name.to_ascii_lowercase(), host: host.map(str::to_owned) })
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Some(host) => write!(f, "{}@{host}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_never_names_another_folder() {
        assert!(
            ["../../etc/", "", "3f9a1c07d2@", "3f9a1c07d2/.."]
                .iter()
                .all(|text| text.parse::<JobId>().is_err())
        );
        assert_eq!("3F9A1C07D2@me@host\n".parse::<JobId>().unwrap().to_string(), "3f9a1c07d2@me@host");
    }
}
