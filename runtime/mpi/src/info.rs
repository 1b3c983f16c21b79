//! Info objects: hints as pairs of strings, in the order in which they were first set.

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Info(Vec<(String, String)>);

impl Info {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|&(known, _)| known == key).map(|(_, value)| value)
    }

    /// A hint that is "true" or "false". Any other value counts as no hint.
    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.trim().to_ascii_lowercase().parse().ok()
    }

    pub fn set(&mut self, key: impl Into<String>, value: impl Into<String>) {
        let (key, value) = (key.into(), value.into());
        match self.0.iter_mut().find(|(known, _)| *known == key) {
            Some((_, old)) => *old = value,
            None => self.0.push((key, value)),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        let place = self.0.iter().position(|(known, _)| known == key)?;
        Some(self.0.remove(place).1)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut info = Self::default();
        pairs.into_iter().for_each(|(key, value)| info.set(key, value));
        info
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_keeps_its_place_when_it_is_set_again() {
        let mut info = Info::from_iter([("a", "1"), ("b", " True"), ("c", "3"), ("a", "4")]);
        assert_eq!(info.remove("c").as_deref(), Some("3"));
        assert_eq!(info.iter().collect::<Vec<_>>(), [("a", "4"), ("b", " True")]);
        assert_eq!((info.flag("a"), info.flag("b")), (None, Some(true)));
    }
}
