use std::iter::once;

use tierlink::testing::World;

use super::*;
use crate::datatype::{Constructor, Datatype, Predefined};
use crate::op::Builtin;
use crate::process::testing::run;
use crate::request::wait_all;

const INT: &Datatype = &Datatype::Predefined(Predefined::Int);

/// Two ranks that map each other's allocated windows, and two that do not.
fn on_both_paths(program: impl Fn(&Arc<Comm>) -> Result<()> + Sync) {
    run(World::flat(2), &program);
    run(World::sites(&[&[1, 1]]), &program);
}

fn ints(values: &[i32]) -> Buffer {
    Buffer::from_vec(values.to_vec(), Predefined::Int)
}

fn at(rank: usize, displacement: isize, count: usize, datatype: &Datatype) -> Target<'_> {
    Target { rank: Peer::Rank(rank), displacement, count, datatype }
}

fn vector(count: usize, length: usize, stride: isize) -> Datatype {
    Datatype::new(Constructor::Vector { count, length, stride, in_bytes: false, old: INT.clone() })
        .unwrap()
        .committed()
}

fn of_ints(world: &Comm, count: usize) -> Result<Window> {
    Window::allocate(world, count * 4, 4, &Info::default())
}

/// This rank's first ints, between two fences.
fn own_ints(window: &Window, count: usize) -> Result<Vec<i32>> {
    let values = ints(&vec![0; count]);
    window.fence(true)?;
    window.get(&values, at(window.comm.rank(), 0, count, INT))?;
    window.fence(true)?;
    Ok(values.to_vec())
}

#[track_caller]
fn assert_class<T>(result: Result<T>, class: Class) {
    assert_eq!(result.err().map(|error| error.class()), Some(class));
}

#[test]
fn derived_types_serve_on_both_sides_at_any_length() {
    on_both_paths(|world| {
        // Blocks that are far shorter than a record of an update, and far longer.
        for (count, length) in [(4, 1), (9_000, 3), (2, 20_000)] {
            let (len, other, stride) = (count * length, 1 - world.rank(), length + 2);
            let window = of_ints(world, count * stride)?;
            let (upwards, downwards) =
                (vector(count, length, stride as isize), vector(count, length, -(stride as isize)));
            let [data, before, after] = [(); 3].map(|()| Buffer::scratch(1, &vector(len, 1, 2)).unwrap());
            let values: Vec<i32> = (1..=len as i32).collect();
            data.unpack(bytemuck::cast_slice(&values));
            window.fence(true)?;
            window.put(&data, at(other, 0, 1, &upwards))?;
            window.fence(true)?;
            window.accumulate(&data, Some(&before), at(other, 0, 1, &upwards), Builtin::Sum)?;
            window.fence(true)?;
            window.get(&after, at(other, ((count - 1) * stride) as isize, 1, &downwards))?;

            let own = own_ints(&window, count * stride)?;
            let doubled: Vec<i32> = values.iter().map(|value| 2 * value).collect();
            assert!(
                own.chunks(stride)
                    .zip(doubled.chunks(length))
                    .all(|(got, sent)| got == [sent, &[0, 0]].concat())
            );
            assert!(before.to_vec::<i32>() == values);
            assert!(after.to_vec::<i32>().chunks(length).rev().eq(doubled.chunks(length)));
            window.finish()?;
        }
        Ok(())
    });
}

#[test]
fn data_keeps_its_order_between_blocks_of_any_two_lengths() {
    const LEN: usize = 12_600;
    on_both_paths(|world| {
        let (window, other) = (of_ints(world, 2 * LEN)?, 1 - world.rank());
        let spaced = |length: usize| vector(LEN / length, length, length as isize + 1);
        let lengths = [1, 2, 3, 4, 70, LEN];
        let pairs = lengths.into_iter().flat_map(|ours| lengths.map(|theirs| (ours, theirs)));
        window.lock_all(false)?;
        for (round, (ours, theirs)) in (1..).zip(pairs) {
            let values: Vec<i32> = (0..LEN as i32).map(|index| 100 * index + round).collect();
            let [data, before, after] = [(); 3].map(|()| Buffer::scratch(1, &spaced(ours)).unwrap());
            let (whole, target) = (ints(&[0; 2 * LEN]), spaced(theirs));
            data.unpack(bytemuck::cast_slice(&values));
            window.put(&whole, at(other, 0, 2 * LEN, INT))?;
            window.flush(None)?;
            window.put(&data, at(other, 0, 1, &target))?;
            window.flush(None)?;
            window.accumulate(&data, Some(&before), at(other, 0, 1, &target), Builtin::Sum)?;
            window.flush(None)?;
            window.get(&after, at(other, 0, 1, &target))?;
            window.get(&whole, at(other, 0, 2 * LEN, INT))?;
            window.flush(None)?;

            let doubled: Vec<i32> = values.iter().map(|value| 2 * value).collect();
            let mut with_gaps: Vec<i32> = doubled.chunks(theirs).collect::<Vec<_>>().join(&0);
            with_gaps.resize(2 * LEN, 0);
            assert!(before.to_vec::<i32>() == values && after.to_vec::<i32>() == doubled, "{ours} {theirs}");
            assert!(whole.to_vec::<i32>() == with_gaps, "{ours} {theirs}");
        }
        window.unlock_all()?;
        window.finish()
    });
}

#[test]
fn short_accumulates_from_the_node_and_from_afar_are_atomic_against_each_other() {
    run(World::sites(&[&[2, 1]]), |world| {
        let (window, before, mut tickets) = (of_ints(world, 1)?, ints(&[0]), Vec::new());
        window.lock_all(false)?;
        for _ in 0..200 {
            window.accumulate(&ints(&[1]), Some(&before), at(0, 0, 1, INT), Builtin::Sum)?;
            window.flush(None)?;
            tickets.push(before.to_vec::<i32>()[0] as u64);
        }
        let mut tickets = world.allgather_words(&tickets)?;
        tickets.sort_unstable();
        window.accumulate(&Buffer::empty(), Some(&before), at(0, 0, 1, INT), Builtin::NoOp)?;
        window.unlock_all()?;
        assert!(tickets.into_iter().eq(0..600) && before.to_vec::<i32>() == [600]);
        window.finish()
    });
}

#[test]
fn the_side_that_receives_may_be_the_longer() {
    on_both_paths(|world| {
        let (window, other, before) = (of_ints(world, 3)?, 1 - world.rank(), ints(&[-1; 4]));
        window.fence(true)?;
        window.put(&ints(&[1, 2]), at(other, 1, 2, INT))?;
        window.put(&ints(&[7]), at(other, 0, 3, INT))?;
        window.fence(true)?;
        window.accumulate(&ints(&[10]), Some(&before), at(other, 0, 3, INT), Builtin::Sum)?;
        assert_class(window.put(&before, at(other, 0, 3, INT)), Class::Truncate);
        assert_class(window.get(&ints(&[0]), at(other, 0, 3, INT)), Class::Truncate);
        assert_eq!((own_ints(&window, 3)?, before.to_vec()), (vec![17, 1, 2], vec![7, 1, 2, -1]));
        window.finish()
    });
}

#[test]
fn the_gap_within_a_pair_is_left_alone() {
    on_both_paths(|world| {
        let (window, other, pair) =
            (of_ints(world, 4)?, 1 - world.rank(), Datatype::from(Predefined::ShortInt));
        // Each is a value, and the two halves of an index.
        let pairs = |values: [i16; 6]| Buffer::from_vec(values.to_vec(), pair.clone());
        let before = pairs([0; 6]);
        window.fence(true)?;
        window.put(&ints(&[-1; 4]), at(other, 0, 4, INT))?;
        window.fence(true)?;
        window.accumulate(&pairs([5, 1, 1, 5, 2, 2]), None, at(other, 0, 2, &pair), Builtin::Replace)?;
        window.accumulate(
            &pairs([4, 3, 3, 6, 4, 4]),
            Some(&before),
            at(other, 0, 2, &pair),
            Builtin::MaxLoc,
        )?;
        let own = own_ints(&window, 4)?;
        assert_eq!(bytemuck::cast_slice::<_, i16>(&own), [5, -1, 1, 1, 6, -1, 4, 4]);
        assert_eq!(before.to_vec::<i16>(), [5, 1, 1, 5, 2, 2]);
        window.finish()
    });
}

#[test]
fn a_call_out_of_turn_or_out_of_range_is_refused_and_changes_nothing() {
    on_both_paths(|world| {
        let (window, other, one) = (of_ints(world, 2)?, 1 - world.rank(), ints(&[1]));
        let put = |rank, displacement| window.put(&one, at(rank, displacement, 1, INT));
        let (them, us) = (Peer::Rank(other), Peer::Rank(world.rank()));
        for result in
            [put(other, 0), window.unlock(them), window.flush(None), window.complete(), window.wait()]
        {
            assert_class(result, Class::RmaSync);
        }
        window.lock(them, LockMode::Exclusive, false)?;
        let relocked = window.lock(them, LockMode::Shared, false);
        for result in
            [relocked, put(world.rank(), 0), window.unlock(us), window.lock_all(false), window.fence(true)]
        {
            assert_class(result, Class::RmaSync);
        }
        assert_class(window.check_closed(), Class::RmaSync);
        assert_class(put(2, 0), Class::Rank);
        assert_class(put(other, -1), Class::Disp);
        assert_class(put(other, 2), Class::RmaRange);
        assert_class(put(other, isize::MAX), Class::RmaRange);
        assert_class(window.put(&ints(&[9, 9]), at(other, 0, 1, &vector(2, 1, -1))), Class::RmaRange);
        assert_class(window.put(&ints(&[9, 9]), at(other, 0, 1, &vector(2, 1, 2))), Class::RmaRange);
        assert_class(window.accumulate(&one, None, at(other, 0, 1, INT), Builtin::MaxLoc), Class::Op);
        let float = Datatype::from(Predefined::Float);
        assert_class(window.accumulate(&one, None, at(other, 0, 1, &float), Builtin::Sum), Class::Type);
        assert_class(window.compare_and_swap(&one, &one, &one, at(other, 0, 1, &float)), Class::Type);
        assert_class(window.attach(&one), Class::RmaFlavor);
        put(other, 1)?;
        window.unlock(them)?;
        assert_eq!(own_ints(&window, 2)?, [0, 1]);
        window.finish()
    });
}

#[test]
fn a_dynamic_window_serves_only_what_is_attached() {
    on_both_paths(|world| {
        let (window, memory, fetched) =
            (Window::create_dynamic(world, &Info::default())?, ints(&[0; 4]), ints(&[0]));
        // Two regions that touch, and then an int that is not attached.
        window.attach(&memory.slice(0, 2))?;
        window.attach(&memory.slice(2, 1))?;
        assert_class(window.attach(&memory.slice(1, 1)), Class::RmaAttach);
        let addresses = world.allgather_words(&[memory.address().addr() as u64])?;
        window.lock_all(false)?;
        for (rank, address) in addresses.iter().map(|&address| address as isize).enumerate() {
            window.accumulate(&ints(&[1, 2, 3]), None, at(rank, address, 3, INT), Builtin::Sum)?;
            window.flush(None)?;
            window.put(&ints(&[9, 9]), at(rank, address + 8, 2, INT))?;
            assert_class(window.flush(None), Class::RmaRange);
            window.get(&fetched, at(rank, address + 12, 1, INT))?;
            let request = window.request(Peer::Rank(rank));
            assert_class(
                request.and_then(|request| wait_all(once(Some(&request))).and(request.take_result())),
                Class::RmaRange,
            );
        }
        window.unlock_all()?;
        window.fence(true)?;
        window.detach(memory.address().addr())?;
        assert_class(window.detach(memory.address().addr()), Class::Base);
        window.fence(true)?;
        window.put(&fetched, at(0, addresses[0] as isize, 1, INT))?;
        assert_class(window.fence(false), Class::RmaRange);
        assert_eq!(memory.to_vec::<i32>(), [2, 4, 6, 0]);
        window.finish()
    });
}

#[test]
fn the_epochs_of_groups_pass_values_round_a_ring() {
    // The longest takes many frames, which the message that ends the epoch must not pass.
    const LENGTHS: [usize; 3] = [1, 5_000, 300_000];
    let ring = |world: &Arc<Comm>| {
        let [next, previous] = [1, 2].map(|step| (world.rank() + step) % 3);
        let memory = ints(&vec![0; LENGTHS[2]]);
        let window = Window::create(world, &memory, 4, &Info::default())?;
        for (round, len) in (1..13).zip(LENGTHS.into_iter().cycle()) {
            let data = ints(&vec![round * 10 + world.rank() as i32; len]);
            window.post(&world.group().include(&[previous])?)?;
            window.start(&world.group().include(&[next])?)?;
            assert_class(window.put(&ints(&[0]), at(previous, 0, 1, INT)), Class::RmaSync);
            window.put(&data, at(next, 0, len, INT))?;
            window.complete()?;
            match round % 2 {
                0 => window.wait()?,
                _ => while !window.test()? {},
            }
            assert_eq!(memory.slice(len - 1, 1).to_vec::<i32>(), [round * 10 + previous as i32]);
        }
        window.finish()
    };
    run(World::sites(&[&[2, 1]]), ring);
    run(World::sites(&[&[2], &[1]]).delays(1), ring);
}

#[test]
fn locks_of_all_ranks_and_exclusive_ones_neither_overlap_nor_deadlock() {
    run(World::sites(&[&[2, 2]]), |world| {
        let (window, pair) = (of_ints(world, 2)?, ints(&[0; 2]));
        for round in 0..100 {
            let target = (round + world.rank()) % 4;
            if world.rank() % 2 == 0 {
                window.lock_all(false)?;
                window.get(&pair, at(target, 0, 2, INT))?;
                window.unlock_all()?;
                assert_eq!(pair.to_vec::<i32>()[0], pair.to_vec::<i32>()[1]);
                continue;
            }
            window.lock(Peer::Rank(target), LockMode::Exclusive, false)?;
            for half in 0..2 {
                window.accumulate(&ints(&[1]), None, at(target, half, 1, INT), Builtin::Sum)?;
                window.flush(Some(Peer::Rank(target)))?;
            }
            window.unlock(Peer::Rank(target))?;
        }
        assert_eq!(own_ints(&window, 2)?, [50, 50]);
        window.finish()
    });
}

#[test]
fn shared_segments_follow_each_other_unless_all_ranks_allow_gaps() {
    run(World::flat(3), |world| {
        let allows_gaps = Info::from_iter([(hints::NONCONTIGUOUS, (world.rank() == 1).to_string())]);
        let window = Window::allocate_shared(world, 5 * world.rank(), 1 + world.rank(), &allows_gaps)?;
        let [first, second] = [Peer::Null, Peer::Rank(2)].map(|rank| window.shared_segment(rank).unwrap());
        assert_eq!(window.shared_segment(Peer::Rank(0))?, Segment { base: 0, size: 0, displacement_unit: 1 });
        assert_eq!((first.size, first.displacement_unit), (5, 2));
        assert_eq!(second, Segment { base: first.base + 5, size: 10, displacement_unit: 3 });
        window.finish()
    });
    run(World::sites(&[&[1, 1]]), |world| {
        assert_class(Window::allocate_shared(world, 1, 1, &Info::default()), Class::RmaShared);
        assert_class(Window::allocate(world, isize::MAX as usize, 1, &Info::default()), Class::NoMem);
        Ok(())
    });
}
