use std::iter::once;

use tierlink::testing::World;

use super::*;
use crate::datatype::Predefined;
use crate::process::testing::run;
use crate::request::{test_all, wait_all, wait_some};

fn ints(values: &[i32]) -> Buffer {
    Buffer::from_vec(values.to_vec(), Predefined::Int)
}

fn to(comm: &Comm, rank: usize, tag: u32) -> Destination {
    Destination::new(comm, Peer::Rank(rank), Tag::Value(tag)).unwrap()
}

fn from(comm: &Comm, rank: usize, tag: u32) -> Source {
    Source::new(comm, Peer::Rank(rank), Tag::Value(tag)).unwrap()
}

fn wait(request: &Request) -> Result<Status> {
    wait_all(once(Some(request)))?;
    request.take_result()
}

#[test]
fn a_status_names_the_source_by_its_rank_in_the_communicator() {
    run(World::flat(3), |world| {
        let reversed = world.split(Some(0), -(world.rank() as i64))?.unwrap();
        match reversed.rank() {
            0 => send(&reversed, to(&reversed, 1, 9), &ints(&[4, 5]), Mode::Synchronous)?,
            1 => {
                let into = ints(&[0; 3]);
                let status = receive(&reversed, Source::new(&reversed, Peer::Any, Tag::Any)?, &into)?;
                assert_eq!((status.source, status.tag, status.bytes), (Peer::Rank(0), Tag::Value(9), 8));
                assert_eq!(into.to_vec::<i32>(), [4, 5, 0]);
            }
            _ => {}
        }
        Ok(())
    });
}

#[test]
fn mistakes_have_their_classes_and_leave_the_communicator_usable() {
    run(World::flat(1), |world| {
        let class = |to, tag| Destination::new(world, to, tag).unwrap_err().class();
        assert_eq!(
            [class(Peer::Rank(1), Tag::Value(0)), class(Peer::Null, Tag::Any)],
            [Class::Rank, Class::Tag]
        );
        for room in [1, 2] {
            send(world, to(world, 0, 0), &ints(&[1, 2]), Mode::Standard)?;
            let received = receive(world, from(world, 0, 0), &ints(&[0; 2][..room]));
            assert_eq!(received.err().map(|error| error.class()), (room == 1).then_some(Class::Truncate));
        }
        Ok(())
    });
}

#[test]
fn a_cancelled_persistent_receive_can_be_started_again() {
    run(World::flat(1), |world| {
        let into = ints(&[0]);
        let request = persistent_receive(world, from(world, 0, 0), into.clone());
        assert_eq!(wait_some(once(Some(&request)), 1)?, None);
        request.start()?;
        request.cancel()?;
        assert!(wait(&request)?.is_cancelled);
        request.start()?;
        assert_eq!(request.start().unwrap_err().class(), Class::Request);
        send(world, to(world, 0, 0), &ints(&[7]), Mode::Standard)?;
        assert!(!wait(&request)?.is_cancelled && into.to_vec::<i32>() == [7]);
        Ok(())
    });
}

#[test]
fn a_buffered_send_needs_room_until_it_is_received() {
    run(World::flat(2).synchronous_sends(true), |world| {
        if world.rank() == 1 {
            world.local().barrier()?;
            let into = ints(&[0; 2]);
            receive(world, from(world, 0, 0), &into)?;
            assert_eq!(into.to_vec::<i32>(), [1, 2]);
            return Ok(());
        }
        let buffered =
            || send(world, to(world, 1, 0), &ints(&[1, 2]), Mode::Buffered).map_err(|error| error.class());
        assert_eq!(buffered(), Err(Class::Buffer));
        world.send_buffer.attach(Attachment::Memory { address: 1, bytes: 12 })?;
        assert_eq!([buffered(), buffered()], [Ok(()), Err(Class::Buffer)]);
        world.local().barrier()?;
        world.send_buffer.detach().map(drop)
    });
}

#[test]
fn a_later_stage_starts_while_the_rank_waits_for_something_else() {
    run(World::flat(2), |world| {
        if world.rank() == 1 {
            send(world, to(world, 0, 1), &ints(&[]), Mode::Standard)?;
            receive(world, from(world, 0, 2), &ints(&[]))?;
            return send(world, to(world, 0, 3), &ints(&[]), Mode::Standard);
        }
        let comm = world.clone();
        let first = untyped::start_receive_vector(
            world.all(),
            call::current(),
            Filter { source: None, tag: Some(1) },
        )?;
        let stages = Request::spawn(async move {
            request::finished(first).await?;
            send(&comm, to(&comm, 1, 2), &ints(&[]), Mode::Standard).map(|()| Status::empty())
        });
        probe(world, from(world, 1, 3), Wait::Yes)?;
        receive(world, from(world, 1, 3), &ints(&[]))?;
        wait(&stages).map(drop)
    });
}

#[test]
fn partitioned_requests_match_in_the_order_in_which_they_were_made() {
    run(World::flat(2), |world| {
        for peer in [world.rank(), 1 - world.rank()] {
            let (data, into) = ([ints(&[1, 2]), ints(&[3, 4])], [ints(&[0; 2]), ints(&[0; 2])]);
            let sends = data
                .each_ref()
                .map(|data| partitioned_send(world, to(world, peer, 0), data.clone(), 2).unwrap());
            let receives = into
                .each_ref()
                .map(|into| partitioned_receive(world, from(world, peer, 0), into.clone(), 1).unwrap());
            sends.iter().chain(&receives).try_for_each(Request::start)?;
            for send in sends.iter().rev() {
                send.mark_ready(1)?;
                assert!(!test_all(once(Some(send)))?);
                send.mark_ready(0)?;
            }
            sends.iter().chain(&receives).try_for_each(|request| wait(request).map(drop))?;
            assert_eq!(into.map(|into| into.to_vec::<i32>()), [[1, 2], [3, 4]]);
        }
        Ok(())
    });
}
