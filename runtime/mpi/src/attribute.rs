//! Attributes: values that the program keeps on a communicator, a datatype or a window.
//!
//! No lock is held while a callback runs, since callbacks often set and delete attributes themselves.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::error::{Class, Error, Result};

/// The numbers of keys, which lie between the predefined ones of the two binary interfaces. None is used twice.
const NUMBERS: std::ops::Range<i32> = 1 << 12..1 << 29;

static KEYS: Mutex<Keys> = Mutex::new(Keys { next: NUMBERS.start, known: BTreeMap::new() });

struct Keys {
    next: i32,
    /// Each key that still exists, and the program's own reference until it frees the key.
    known: BTreeMap<i32, (Weak<Key>, Option<Arc<Key>>)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Value {
    /// Set from C.
    Pointer(usize),
    /// Set from Fortran. C reads it through its address.
    Integer(Arc<i64>),
}

/// What a key does with its attributes. `owner` is the program's name for the object that has them.
pub(crate) trait Callbacks: Any + Send + Sync {
    /// The value for a duplicate of the owner, if it is to have one.
    fn copy(&self, owner: u32, key: i32, value: &Value) -> Result<Option<Value>>;

    fn delete(&self, owner: u32, key: i32, value: &Value) -> Result<()>;
}

/// It lasts until the program has freed it and no attribute has it.
pub(crate) struct Key {
    number: i32,
    /// The kind of object that it was made for.
    kind: &'static str,
    callbacks: Box<dyn Callbacks>,
}

impl Key {
    /// Returns its number.
    pub fn create(kind: &'static str, callbacks: impl Callbacks + 'static) -> Result<i32> {
        let mut keys = KEYS.lock();
        let number = keys.next;
        if !NUMBERS.contains(&number) {
            return Err(Error::new(Class::NoMem, "the program has used up the numbers for keys"));
        }
        let key = Arc::new(Self { number, kind, callbacks: Box::new(callbacks) });
        keys.next += 1;
        keys.known.insert(number, (Arc::downgrade(&key), Some(key)));
        Ok(number)
    }

    pub fn find(kind: &str, number: i32) -> Result<Arc<Self>> {
        let key = Self::find_any(number)?;
        if key.kind != kind {
            return Err(Error::new(
                Class::Keyval,
                format_args!("the key was made for a {}, not for a {kind}", key.kind),
            ));
        }
        Ok(key)
    }

    pub fn find_any(number: i32) -> Result<Arc<Self>> {
        let key = KEYS.lock().known.get(&number).and_then(|(key, _)| key.upgrade());
        key.ok_or_else(|| {
            Error::new(Class::Keyval, format_args!("{number:#x} is no key, or the key has been freed"))
        })
    }

    pub fn callbacks(&self) -> &dyn Callbacks {
        &*self.callbacks
    }

    /// Gives up the program's reference.
    pub fn free(&self) {
        let reference = KEYS.lock().known.get_mut(&self.number).and_then(|(_, own)| own.take());
        drop(reference);
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        KEYS.lock().known.remove(&self.number);
    }
}

type Named<T> = Mutex<Vec<(&'static str, T)>>;

/// The attributes of one object.
#[derive(Default)]
pub(crate) struct Attributes {
    /// The program's own, in the order in which they were set.
    own: Mutex<Vec<(Arc<Key>, Value)>>,
    /// The predefined ones that the program has asked for, and has pointers to for as long as the object lasts.
    integers: Named<Arc<i64>>,
    arrays: Named<Box<[u64]>>,
}

impl Attributes {
    pub const fn new() -> Self {
        Self { own: Mutex::new(Vec::new()), integers: Mutex::new(Vec::new()), arrays: Mutex::new(Vec::new()) }
    }

    /// The value of a predefined attribute, whose address lasts.
    pub fn keep_integer(&self, name: &'static str, value: i64) -> Value {
        let (mut integers, new) = (self.integers.lock(), (name, Arc::new(value)));
        let place = integers.iter().position(|known| *known == new).unwrap_or_else(|| {
            integers.push(new);
            integers.len() - 1
        });
        Value::Integer(integers[place].1.clone())
    }

    /// The lasting address of a predefined array, which never changes.
    pub fn keep_array(&self, name: &'static str, bytes: &[u8]) -> usize {
        let mut arrays = self.arrays.lock();
        let place = arrays.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
            arrays.push((name, bytemuck::pod_collect_to_vec(bytes).into()));
            arrays.len() - 1
        });
        arrays[place].1.as_ptr() as usize
    }

    pub fn get(&self, key: &Key) -> Option<Value> {
        self.own.lock().iter().find(|(known, _)| known.number == key.number).map(|(_, value)| value.clone())
    }

    pub fn set(&self, owner: u32, key: Arc<Key>, value: Value) -> Result<()> {
        self.delete(owner, &key)?;
        let mut attributes = self.own.lock();
        // Another thread, or the callback, may have set it meanwhile.
        attributes.retain(|(known, _)| known.number != key.number);
        attributes.push((key, value));
        Ok(())
    }

    /// The attribute stays if its callback fails.
    pub fn delete(&self, owner: u32, key: &Key) -> Result<()> {
        if let Some(value) = self.get(key) {
            key.callbacks.delete(owner, key.number, &value)?;
            self.own.lock().retain(|(known, _)| known.number != key.number);
        }
        Ok(())
    }

    /// Gives a duplicate of the owner what the keys' callbacks choose.
    pub fn copy(&self, owner: u32, to: &Self) -> Result<()> {
        let keys: Vec<_> = self.own.lock().iter().map(|(key, _)| key.clone()).collect();
        for key in keys {
            let Some(value) = self.get(&key) else { continue };
            if let Some(copy) = key.callbacks.copy(owner, key.number, &value)? {
                to.own.lock().push((key, copy));
            }
        }
        Ok(())
    }

    /// Deletes them all, the newest first, as the standard demands for `MPI_COMM_SELF`.
    pub fn clear(&self, owner: u32) -> Result<()> {
        loop {
            let Some(key) = self.own.lock().last().map(|(key, _)| key.clone()) else { return Ok(()) };
            self.delete(owner, &key)?;
        }
    }
}

impl fmt::Debug for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.own.lock().iter().map(|(key, value)| (key.number, value))).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Copies odd values, refuses to delete 13, and lists what it has deleted.
    #[derive(Clone, Default)]
    struct Recorder(Arc<Mutex<Vec<Value>>>);

    impl Callbacks for Recorder {
        fn copy(&self, _: u32, _: i32, value: &Value) -> Result<Option<Value>> {
            Ok(matches!(value, Value::Pointer(value) if value % 2 == 1).then(|| value.clone()))
        }

        fn delete(&self, _: u32, _: i32, value: &Value) -> Result<()> {
            if *value == Value::Pointer(13) {
                return Err(Error::new(Class::Other, "refused"));
            }
            self.0.lock().push(value.clone());
            Ok(())
        }
    }

    #[test]
    fn attributes_outlive_their_freed_keys_and_go_newest_first() {
        let (recorder, attributes, duplicate) = (Recorder::default(), Attributes::new(), Attributes::new());
        let numbers = [1, 2, 3].map(|value| {
            let key = Key::find("window", Key::create("window", recorder.clone()).unwrap()).unwrap();
            attributes.set(0, key.clone(), Value::Pointer(value)).unwrap();
            key.free();
            key.number
        });
        attributes.copy(0, &duplicate).unwrap();
        attributes.clear(0).unwrap();
        assert_eq!(numbers.map(|number| Key::find("window", number).is_ok()), [true, false, true]);
        duplicate.clear(0).unwrap();
        assert_eq!(*recorder.0.lock(), [3, 2, 1, 3, 1].map(Value::Pointer));
    }

    #[test]
    fn an_attribute_stays_if_its_callback_fails() {
        let number = Key::create("window", Recorder::default()).unwrap();
        assert!(Key::find("datatype", number).is_err());
        let (key, attributes) = (Key::find("window", number).unwrap(), Attributes::new());
        attributes.set(0, key.clone(), Value::Pointer(13)).unwrap();
        assert!(attributes.set(0, key.clone(), Value::Pointer(1)).is_err());
        assert_eq!(attributes.get(&key), Some(Value::Pointer(13)));
    }
}
