//! Packing data into bytes, and counting the elements in the bytes that a status tells of.

use crate::abi::*;
use crate::comm::Comm;
use crate::datatype::{Buffer, Datatype, external32};

/// The `bytes` from `position` in a buffer of `size`, and the position after them.
fn packed_part(packed: Buf, size: i64, position: i64, bytes: usize) -> Result<(Buffer, usize)> {
    let (Ok(size), Ok(position)) = (usize::try_from(size), usize::try_from(position)) else {
        return Err(Error::new(
            Class::Arg,
            format_args!("the size {size} or the position {position} is negative"),
        ));
    };
    if position > size || bytes > size - position {
        let cause =
            format_args!("a packed buffer of {size} bytes does not have {bytes} from position {position}");
        return Err(Error::new(Class::Truncate, cause));
    }
    let part = if bytes == 0 {
        Buffer::empty()
    } else {
        packed.buffer(size, &Datatype::BYTE)?.slice(position, bytes)
    };
    Ok((part, position + bytes))
}

fn check_external32(datarep: &str) -> Result<()> {
    if datarep == external32::NAME {
        return Ok(());
    }
    Err(Error::new(
        Class::UnsupportedDatarep,
        format_args!("data can be packed as \"external32\", but not as {datarep:?}"),
    ))
}

pub fn pack(
    inbuf: Buf,
    incount: Length,
    datatype: &Datatype,
    outbuf: BufMut,
    outsize: Length,
    position: InOut<Wide>,
    _comm: &Comm,
) -> Result<()> {
    let data = inbuf.buffer(incount.0, datatype)?;
    let (part, end) = packed_part(outbuf, outsize.0 as i64, position.get()?.0, data.bytes())?;
    data.copy_to(&part)?;
    position.set(Wide(end as i64));
    Ok(())
}

pub fn unpack(
    inbuf: Buf,
    insize: Length,
    position: InOut<Wide>,
    outbuf: BufMut,
    outcount: Length,
    datatype: &Datatype,
    _comm: &Comm,
) -> Result<()> {
    let data = outbuf.buffer(outcount.0, datatype)?;
    let (part, end) = packed_part(inbuf, insize.0 as i64, position.get()?.0, data.bytes())?;
    part.copy_to(&data)?;
    position.set(Wide(end as i64));
    Ok(())
}

pub fn pack_size(incount: Length, datatype: &Datatype, _comm: &Comm, size: Out<Length>) -> Result<()> {
    size.set(Length(datatype.size_of(incount.0)?));
    Ok(())
}

pub fn pack_external(
    datarep: String,
    inbuf: Buf,
    incount: Length,
    datatype: &Datatype,
    outbuf: BufMut,
    outsize: WideAint,
    position: InOut<WideAint>,
) -> Result<()> {
    check_external32(&datarep)?;
    let bytes = external32::encode(&inbuf.buffer(incount.0, datatype)?)?;
    let (part, end) = packed_part(outbuf, outsize.0 as i64, position.get()?.0 as i64, bytes.len())?;
    part.unpack(&bytes);
    position.set(WideAint(end.cast_signed()));
    Ok(())
}

pub fn unpack_external(
    datarep: String,
    inbuf: Buf,
    insize: WideAint,
    position: InOut<WideAint>,
    outbuf: BufMut,
    outcount: Length,
    datatype: &Datatype,
) -> Result<()> {
    check_external32(&datarep)?;
    let (data, bytes) = (outbuf.buffer(outcount.0, datatype)?, external32::size(datatype, outcount.0)?);
    let (part, end) = packed_part(inbuf, insize.0 as i64, position.get()?.0 as i64, bytes)?;
    external32::decode(&part.pack(), &data);
    position.set(WideAint(end.cast_signed()));
    Ok(())
}

pub fn pack_external_size(
    datarep: String,
    incount: Length,
    datatype: &Datatype,
    size: Out<WideAint>,
) -> Result<()> {
    check_external32(&datarep)?;
    size.set(WideAint(external32::size(datatype, incount.0)?.cast_signed()));
    Ok(())
}

pub fn get_count(status: StatusIn, datatype: &Datatype, count: Out<Option<Length>>) -> Result<()> {
    let (bytes, size) = (status.get().bytes as usize, datatype.size());
    count.set(bytes.is_multiple_of(size).then(|| Length(bytes / size.max(1))));
    Ok(())
}

pub fn get_elements(status: StatusIn, datatype: &Datatype, count: Out<Option<Length>>) -> Result<()> {
    count.set(datatype.elements_in(status.get().bytes as usize).map(Length));
    Ok(())
}

pub fn get_elements_x(status: StatusIn, datatype: &Datatype, count: Out<Option<Count>>) -> Result<()> {
    count.set(datatype.elements_in(status.get().bytes as usize).map(|elements| elements as Count));
    Ok(())
}

pub fn status_set_elements(status: StatusMut, datatype: &Datatype, count: Length) -> Result<()> {
    status_set_elements_x(status, datatype, count.0 as Count)
}

pub fn status_set_elements_x(status: StatusMut, datatype: &Datatype, count: Count) -> Result<()> {
    let bytes = usize::try_from(count)
        .ok()
        .and_then(|count| datatype.bytes_in(count))
        .filter(|&bytes| i64::try_from(bytes).is_ok());
    let bytes = bytes.ok_or_else(|| {
        Error::new(Class::Count, format_args!("no message has {count} elements of this datatype"))
    })?;

    status.set_private(bytes as u64, status.get().is_cancelled);
    Ok(())
}
