//! Operators for reductions: the predefined ones, and the program's own.

mod builtin;
mod kernels;
#[cfg(test)]
mod tests;
mod user;

use std::sync::Arc;

use tierlink::untyped::Reducer;

pub(crate) use self::builtin::Builtin;
pub(crate) use self::user::User;
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::error::{Class, Error, Result};

#[derive(Clone)]
pub(crate) enum Op {
    Builtin(Builtin),
    User(Arc<User>),
}

/// An operator on a datatype that it has been found to take.
#[derive(Clone)]
pub(crate) enum Combiner {
    Builtin(&'static Reducer),
    User(Arc<User>, Datatype),
}

impl Op {
    /// `function` sets each element of its second buffer to `first op second`.
    pub fn user(function: impl Fn(&Buffer, &Buffer) + Send + Sync + 'static, is_commutative: bool) -> Self {
        Self::User(Arc::new(User::new(function, is_commutative)))
    }

    #[inline(always)]
    pub fn builtin(&self) -> Option<Builtin> {
        match self {
            Self::Builtin(builtin) => Some(*builtin),
            Self::User(_) => None,
        }
    }

    pub fn is_commutative(&self) -> bool {
        match self {
            Self::Builtin(builtin) => builtin.reduces(),
            Self::User(user) => user.is_commutative,
        }
    }

    /// A predefined operator also takes a derived datatype whose data is all of one predefined type.
    #[inline(always)]
    pub fn on(&self, datatype: &Datatype) -> Result<Combiner> {
        match self {
            Self::User(user) => Ok(Combiner::User(user.clone(), datatype.clone())),
            Self::Builtin(builtin) => {
                let base = datatype.base().map_or_else(|| stand_in(*builtin, datatype), Ok)?;
                builtin.reducer(base).map(Combiner::Builtin)
            }
        }
    }

    /// Sets each element of `inout` to `input op inout`. Both have the same count and datatype.
    pub fn reduce_local(&self, input: &Buffer, inout: &Buffer) -> Result<()> {
        match self.on(inout.datatype())? {
            Combiner::Builtin(reducer) => builtin::reduce_buffers(reducer, input, inout),
            Combiner::User(user, _) => user.apply(input, inout),
        }
        Ok(())
    }
}

/// The type to reduce a datatype as that has no one base: any will do if it holds nothing.
#[cold]
fn stand_in(builtin: Builtin, datatype: &Datatype) -> Result<Predefined> {
    match builtin {
        Builtin::MinLoc | Builtin::MaxLoc if datatype.size() == 0 => Ok(Predefined::TwoInt),
        _ if datatype.size() == 0 => Ok(Predefined::Int),
        _ => {
            let cause = "is not defined for a datatype that mixes predefined types";
            Err(Error::new(Class::Op, format_args!("{} {cause}", builtin.name())))
        }
    }
}
