//! Making datatypes, and asking about them.

use std::sync::Arc;

use super::attribute::copy_attributes;
use crate::abi::constants::*;
use crate::abi::*;
use crate::attribute::Attributes;
use crate::datatype::{
    Constructor, Datatype, Dimension, Distribution, FortranKind, Order, Predefined, TypeClass,
};

object!(Datatype, DATATYPE, {
    fn named(name: &str) -> Result<Option<Self>> {
        Ok(Predefined::named(name).map(Self::from))
    }

    fn name(&self) -> Option<&'static str> {
        self.predefined().map(Predefined::name)
    }

    fn identity(&self) -> Option<usize> {
        match self {
            Self::Predefined(_) => None,
            Self::Derived(derived) => Some(Arc::as_ptr(derived) as usize),
        }
    }

    fn attributes(&self) -> Option<&Attributes> {
        Some(Datatype::attributes(self))
    }
});

enumeration!(Order, Class::Arg, { C = MPI_ORDER_C, Fortran = MPI_ORDER_FORTRAN });
enumeration!(Distribution, Class::Arg, {
    Block = MPI_DISTRIBUTE_BLOCK,
    Cyclic = MPI_DISTRIBUTE_CYCLIC,
    None = MPI_DISTRIBUTE_NONE,
});
enumeration!(TypeClass, Class::Arg, {
    Integer = MPI_TYPECLASS_INTEGER,
    Real = MPI_TYPECLASS_REAL,
    Complex = MPI_TYPECLASS_COMPLEX,
});

fn make(constructor: Constructor, form: Form, newtype: Out<Datatype>) -> Result<()> {
    newtype.set(Datatype::construct(constructor, form.is_large())?);
    Ok(())
}

/// A length of a block or of a dimension. Unlike a count, a negative one is `MPI_ERR_ARG`.
fn length(Wide(length): Wide) -> Result<usize> {
    length.try_into().map_err(|_| {
        Error::new(Class::Arg, format_args!("a length or a start must not be negative, but is {length}"))
    })
}

/// The values of the first `count` indices.
fn list<T>(count: usize, value: impl Fn(usize) -> Result<T>) -> Result<Vec<T>> {
    (0..count).map(value).collect()
}

pub fn type_contiguous(count: Length, oldtype: &Datatype, newtype: Out<Datatype>, form: Form) -> Result<()> {
    make(Constructor::Contiguous { count: count.0, old: oldtype.clone() }, form, newtype)
}

pub fn type_vector(
    count: Length,
    blocklength: Wide,
    stride: Wide,
    oldtype: &Datatype,
    newtype: Out<Datatype>,
    form: Form,
) -> Result<()> {
    let (count, length, stride, old) = (count.0, length(blocklength)?, stride.0 as isize, oldtype.clone());
    make(Constructor::Vector { count, length, stride, in_bytes: false, old }, form, newtype)
}

pub fn type_create_hvector(
    count: Length,
    blocklength: Wide,
    stride: WideAint,
    oldtype: &Datatype,
    newtype: Out<Datatype>,
    form: Form,
) -> Result<()> {
    let (count, length, stride, old) = (count.0, length(blocklength)?, stride.0, oldtype.clone());
    make(Constructor::Vector { count, length, stride, in_bytes: true, old }, form, newtype)
}

pub fn type_indexed(
    count: Length,
    array_of_blocklengths: Array<Wide>,
    array_of_displacements: Array<Wide>,
    oldtype: &Datatype,
    newtype: Out<Datatype>,
    form: Form,
) -> Result<()> {
    let blocks = list(count.0, |i| {
        Ok((length(array_of_blocklengths.get(i)?)?, array_of_displacements.get(i)?.0 as isize))
    })?;
    make(Constructor::Indexed { blocks, in_bytes: false, old: oldtype.clone() }, form, newtype)
}

pub fn type_create_hindexed(
    count: Length,
    array_of_blocklengths: Array<Wide>,
    array_of_displacements: Array<WideAint>,
    oldtype: &Datatype,
    newtype: Out<Datatype>,
    form: Form,
) -> Result<()> {
    let blocks =
        list(count.0, |i| Ok((length(array_of_blocklengths.get(i)?)?, array_of_displacements.get(i)?.0)))?;
    make(Constructor::Indexed { blocks, in_bytes: true, old: oldtype.clone() }, form, newtype)
}

pub fn type_create_indexed_block(
    count: Length,
    blocklength: Wide,
    array_of_displacements: Array<Wide>,
    oldtype: &Datatype,
    newtype: Out<Datatype>,
    form: Form,
) -> Result<()> {
    let displacements = list(count.0, |i| Ok(array_of_displacements.get(i)?.0 as isize))?;
    let (length, old) = (length(blocklength)?, oldtype.clone());
    make(Constructor::IndexedBlock { length, displacements, in_bytes: false, old }, form, newtype)
}

pub fn type_create_hindexed_block(
    count: Length,
    blocklength: Wide,
    array_of_displacements: Array<WideAint>,
    oldtype: &Datatype,
    newtype: Out<Datatype>,
    form: Form,
) -> Result<()> {
    let displacements = list(count.0, |i| Ok(array_of_displacements.get(i)?.0))?;
    let (length, old) = (length(blocklength)?, oldtype.clone());
    make(Constructor::IndexedBlock { length, displacements, in_bytes: true, old }, form, newtype)
}

pub fn type_create_struct(
    count: Length,
    array_of_blocklengths: Array<Wide>,
    array_of_displacements: Array<WideAint>,
    array_of_types: Array<&Datatype>,
    newtype: Out<Datatype>,
    form: Form,
) -> Result<()> {
    let members = list(count.0, |i| {
        Ok((
            length(array_of_blocklengths.get(i)?)?,
            array_of_displacements.get(i)?.0,
            array_of_types.get(i)?.clone(),
        ))
    })?;
    make(Constructor::Struct(members), form, newtype)
}

pub fn type_create_subarray(
    ndims: usize,
    array_of_sizes: Array<Wide>,
    array_of_subsizes: Array<Wide>,
    array_of_starts: Array<Wide>,
    order: Order,
    oldtype: &Datatype,
    newtype: Out<Datatype>,
    form: Form,
) -> Result<()> {
    let dimensions = list(ndims, |i| {
        Ok([
            length(array_of_sizes.get(i)?)?,
            length(array_of_subsizes.get(i)?)?,
            length(array_of_starts.get(i)?)?,
        ])
    })?;
    make(Constructor::Subarray { dimensions, order, old: oldtype.clone() }, form, newtype)
}

pub fn type_create_darray(
    size: usize,
    rank: usize,
    ndims: usize,
    array_of_gsizes: Array<Wide>,
    array_of_distribs: Array<Distribution>,
    array_of_dargs: Array<Int>,
    array_of_psizes: Array<usize>,
    order: Order,
    oldtype: &Datatype,
    newtype: Out<Datatype>,
    form: Form,
) -> Result<()> {
    let dimensions = list(ndims, |i| {
        let (distribution, block) = (array_of_distribs.get(i)?, array_of_dargs.get(i)?);
        // A dimension that is not distributed ignores its argument, which may be anything.
        let is_ignored = distribution == Distribution::None && block < 0;
        let block = Some(block).filter(|&block| block != MPI_DISTRIBUTE_DFLT_DARG.get() && !is_ignored);
        Ok(Dimension {
            size: length(array_of_gsizes.get(i)?)?,
            distribution,
            block: block.map(|block| length(Wide(block.into()))).transpose()?,
            processes: array_of_psizes.get(i)?,
        })
    })?;
    make(Constructor::Darray { size, rank, dimensions, order, old: oldtype.clone() }, form, newtype)
}

pub fn type_create_resized(
    oldtype: &Datatype,
    lb: WideAint,
    extent: WideAint,
    newtype: Out<Datatype>,
    form: Form,
) -> Result<()> {
    make(Constructor::Resized { lb: lb.0, extent: extent.0, old: oldtype.clone() }, form, newtype)
}

pub fn type_dup(oldtype: &Datatype, newtype: Out<Datatype>) -> Result<()> {
    let duplicate = Datatype::new(Constructor::Dup(oldtype.clone()))?;
    copy_attributes(oldtype, &duplicate)?;
    newtype.set(duplicate);
    Ok(())
}

pub fn type_create_f90_real(p: Option<usize>, r: Option<usize>, newtype: Out<Datatype>) -> Result<()> {
    newtype.set(Datatype::of_fortran_kind(FortranKind::Real { precision: p, range: r })?);
    Ok(())
}

pub fn type_create_f90_complex(p: Option<usize>, r: Option<usize>, newtype: Out<Datatype>) -> Result<()> {
    newtype.set(Datatype::of_fortran_kind(FortranKind::Complex { precision: p, range: r })?);
    Ok(())
}

pub fn type_create_f90_integer(r: usize, newtype: Out<Datatype>) -> Result<()> {
    newtype.set(Datatype::of_fortran_kind(FortranKind::Integer { range: r })?);
    Ok(())
}

pub fn type_match_size(typeclass: TypeClass, size: usize, datatype: Out<Datatype>) -> Result<()> {
    let matched = Predefined::of_size(typeclass, size)
        .ok_or_else(|| Error::new(Class::Arg, format_args!("no type of that class has {size} bytes")))?;
    datatype.set(matched.into());
    Ok(())
}

/// Only the named pairs exist, and for any other the standard asks for the null handle.
pub fn type_get_value_index(
    value_type: &Datatype,
    index_type: &Datatype,
    pair_type: Out<Option<Datatype>>,
) -> Result<()> {
    let members = value_type.predefined().zip(index_type.predefined());
    pair_type.set(members.and_then(|(value, index)| Predefined::pair_of(value, index)).map(Datatype::from));
    Ok(())
}

pub fn type_commit(datatype: HandleMut<Datatype>) -> Result<()> {
    datatype.object()?.commit();
    Ok(())
}

pub fn type_free(datatype: HandleMut<Datatype>) -> Result<()> {
    if let Some((Constructor::Fortran(_), _)) = datatype.object()?.constructor() {
        return Err(Error::new(Class::Type, "the type of a Fortran kind is predefined, and cannot be freed"));
    }
    datatype.free()
}

pub fn type_size(datatype: &Datatype, size: Out<Length>) -> Result<()> {
    size.set(Length(datatype.size()));
    Ok(())
}

pub fn type_size_x(datatype: &Datatype, size: Out<Count>) -> Result<()> {
    size.set(datatype.size() as Count);
    Ok(())
}

pub fn type_get_extent(datatype: &Datatype, lb: Out<WideAint>, extent: Out<WideAint>) -> Result<()> {
    lb.set(WideAint(datatype.lb()));
    extent.set(WideAint(datatype.extent()));
    Ok(())
}

pub fn type_get_extent_x(datatype: &Datatype, lb: Out<Count>, extent: Out<Count>) -> Result<()> {
    lb.set(datatype.lb() as Count);
    extent.set(datatype.extent() as Count);
    Ok(())
}

pub fn type_get_true_extent(
    datatype: &Datatype,
    true_lb: Out<WideAint>,
    true_extent: Out<WideAint>,
) -> Result<()> {
    true_lb.set(WideAint(datatype.true_lb()));
    true_extent.set(WideAint(datatype.true_extent()));
    Ok(())
}

pub fn type_get_true_extent_x(
    datatype: &Datatype,
    true_lb: Out<Count>,
    true_extent: Out<Count>,
) -> Result<()> {
    true_lb.set(datatype.true_lb() as Count);
    true_extent.set(datatype.true_extent() as Count);
    Ok(())
}

pub fn type_set_name(datatype: &Datatype, type_name: String) -> Result<()> {
    datatype.set_name(type_name.trim_end_matches(' ').to_owned());
    Ok(())
}

pub fn type_get_name(datatype: Option<&Datatype>, type_name: TextOut, resultlen: Out<usize>) -> Result<()> {
    let name = datatype.map_or_else(|| "MPI_DATATYPE_NULL".to_owned(), Datatype::name);
    resultlen.set(type_name.set(&name, MPI_MAX_OBJECT_NAME.get() as usize)?);
    Ok(())
}

pub fn get_address(location: Buf, address: Out<Aint>) -> Result<()> {
    address.set(location.location());
    Ok(())
}

// The calls that MPI 3 removed, which MPICH's interface still has.

pub fn address(location: Buf, address: Out<OldAint>) -> Result<()> {
    address.set(OldAint(location.location()));
    Ok(())
}

pub fn type_hvector(
    count: usize,
    blocklength: usize,
    stride: OldAint,
    oldtype: &Datatype,
    newtype: Out<Datatype>,
) -> Result<()> {
    let (length, stride, old) = (blocklength, stride.0, oldtype.clone());
    make(Constructor::Vector { count, length, stride, in_bytes: true, old }, Form::C, newtype)
}

pub fn type_hindexed(
    count: usize,
    array_of_blocklengths: Array<usize>,
    array_of_displacements: Array<OldAint>,
    oldtype: &Datatype,
    newtype: Out<Datatype>,
) -> Result<()> {
    let blocks = list(count, |i| Ok((array_of_blocklengths.get(i)?, array_of_displacements.get(i)?.0)))?;
    make(Constructor::Indexed { blocks, in_bytes: true, old: oldtype.clone() }, Form::C, newtype)
}

pub fn type_struct(
    count: usize,
    array_of_blocklengths: Array<usize>,
    array_of_displacements: Array<OldAint>,
    array_of_types: Array<&Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let members = list(count, |i| {
        Ok((array_of_blocklengths.get(i)?, array_of_displacements.get(i)?.0, array_of_types.get(i)?.clone()))
    })?;
    make(Constructor::Struct(members), Form::C, newtype)
}

pub fn type_extent(datatype: &Datatype, extent: Out<OldAint>) -> Result<()> {
    extent.set(OldAint(datatype.extent()));
    Ok(())
}

pub fn type_lb(datatype: &Datatype, displacement: Out<OldAint>) -> Result<()> {
    displacement.set(OldAint(datatype.lb()));
    Ok(())
}

pub fn type_ub(datatype: &Datatype, displacement: Out<OldAint>) -> Result<()> {
    displacement.set(OldAint(datatype.lb() + datatype.extent()));
    Ok(())
}
