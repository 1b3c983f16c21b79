//! Operators.

use std::sync::Arc;

use crate::abi::*;
use crate::datatype::Datatype;
use crate::op::{Builtin, Op};

object!(Op, OP, {
    fn named(name: &str) -> Result<Option<Self>> {
        Ok(Builtin::named(name).map(Self::Builtin))
    }

    fn name(&self) -> Option<&'static str> {
        self.builtin().map(Builtin::name)
    }

    fn identity(&self) -> Option<usize> {
        match self {
            Self::Builtin(_) => None,
            Self::User(user) => Some(Arc::as_ptr(user) as usize),
        }
    }
});

pub fn op_create(user_fn: UserFunction, commute: bool, op: Out<Op>) -> Result<()> {
    op.set(Proxied::within(user_fn.required("user_fn")?, |function| {
        Op::user(move |input, inout| function.combine(input, inout), commute)
    }));
    Ok(())
}

pub fn op_free(op: HandleMut<Op>) -> Result<()> {
    op.free()
}

pub fn op_commutative(op: &Op, commute: Out<bool>) -> Result<()> {
    commute.set(op.is_commutative());
    Ok(())
}

pub fn reduce_local(inbuf: Buf, inoutbuf: BufMut, count: Length, datatype: &Datatype, op: &Op) -> Result<()> {
    op.reduce_local(&inbuf.buffer(count.0, datatype)?, &inoutbuf.buffer(count.0, datatype)?)
}
