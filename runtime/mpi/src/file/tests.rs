use std::fs;
use std::path::Path;

use tierlink::testing::World;

use super::Direction::{Read, Write};
use super::Position::{At, Individual, Shared};
use super::*;
use crate::datatype::{Buffer, Constructor, Datatype, Predefined};
use crate::process::testing::run;

const INT: Datatype = Datatype::Predefined(Predefined::Int);

fn read_write() -> Mode {
    Mode { reads: true, writes: true, creates: true, ..Mode::default() }
}

fn open(comm: &Comm, path: &Path) -> Result<Arc<File>> {
    File::open(comm, path, Ok(read_write()), &Info::default()).map(Arc::new)
}

fn ints(values: impl IntoIterator<Item = usize>) -> Buffer {
    Buffer::from_vec(values.into_iter().map(|value| value as i32).collect(), INT)
}

fn stored(path: &Path) -> Vec<i32> {
    bytemuck::pod_collect_to_vec(&fs::read(path).unwrap())
}

/// So many integers, one every `period`.
fn spaced(period: usize) -> Datatype {
    Datatype::new(Constructor::Resized { lb: 0, extent: 4 * period as isize, old: INT }).unwrap().committed()
}

fn set_view(file: &File, first: usize, filetype: &Datatype, stripe: usize) -> Result<()> {
    let mut info = Info::default();
    info.set("cb_buffer_size", stripe.to_string());
    file.set_view(Some(4 * first as i64), View::new(&INT, filetype, Representation::Native), &info)
}

fn class<T>(result: Result<T>) -> Option<Class> {
    result.err().map(|error| error.class())
}

/// Each integer of the file belongs to one of five ranks or to none, by a fixed pseudo-random sequence.
#[test]
fn irregular_views_give_the_same_file_however_they_are_gathered_and_leave_the_gaps_alone() {
    const LENGTH: usize = 3000;
    let owner = |index: usize| {
        (((index / (1 + index / 1000 * 20)) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33) as usize % 6
    };
    let folder = tempfile::tempdir().unwrap();
    for (prefix, stripe, is_collective) in
        [("", 250, true), ("nfs:", 1024, true), ("", 1 << 20, true), ("nfs:", 1, false)]
    {
        let path = folder.path().join("data");
        fs::write(&path, [255; 4 * LENGTH]).unwrap();
        run(World::sites(&[&[2, 1], &[2]]), |world| {
            let file = open(world, format!("{prefix}{}", path.display()).as_ref())?;
            let own: Vec<usize> = (0..LENGTH).filter(|&index| owner(index) == world.rank()).collect();
            let displacements = own.iter().map(|&index| index as isize).collect();
            let filetype = Datatype::new(Constructor::IndexedBlock {
                length: 1,
                displacements,
                in_bytes: false,
                old: INT,
            })?;
            let filetype =
                Datatype::new(Constructor::Resized { lb: 0, extent: 4 * LENGTH as isize, old: filetype })?;
            set_view(&file, 0, &filetype.committed(), stripe)?;
            let access = |direction, buffer: &Buffer| match is_collective {
                true => file.access_all(direction, At(0), Ok(buffer.clone())),
                false => file.access(direction, At(0), buffer.clone()),
            };
            let written = Buffer::from_vec(ints(own.clone()).pack(), spaced(1 + world.rank() % 2));
            assert_eq!(access(Write, &written)?.bytes as usize, 4 * own.len());
            file.sync()?;
            // The last two lie past the end of the file, and stay as they are.
            let read = Buffer::from_vec(vec![7; own.len() + 2], spaced(2 - world.rank() % 2));
            assert_eq!(access(Read, &read)?.bytes as usize, 4 * own.len());
            assert_eq!(read.pack(), ints(own.into_iter().chain([7, 7])).pack());
            file.close()
        });
        let expected: Vec<i32> =
            (0..LENGTH).map(|index| if owner(index) == 5 { -1 } else { index as i32 }).collect();
        assert_eq!(stored(&path), expected);
    }
}

#[test]
fn a_collective_call_skips_a_terabyte_that_nobody_accesses() {
    let folder = tempfile::tempdir().unwrap();
    run(World::sites(&[&[2, 1]]), |world| {
        let file = open(world, &folder.path().join("sparse"))?;
        set_view(&file, world.rank(), &spaced(1 << 37), 4096)?;
        file.access_all(Write, Individual, Ok(ints([1, 2, world.rank()])))?;
        assert_eq!((file.size()?, file.position()?), ((1 << 40) + 12, 3));
        file.seek(-1, Whence::End)?;
        let read = ints([9]);
        file.access_all(Read, Individual, Ok(read.clone()))?;
        assert_eq!(read.to_vec::<i32>(), [world.rank() as i32]);
        file.close()
    });
}

#[test]
fn a_view_may_overlap_itself_only_for_reading_and_never_descends() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data");
    fs::write(&path, ints(0..8).pack()).unwrap();
    let indexed = |blocks| {
        Datatype::new(Constructor::Indexed { blocks, in_bytes: false, old: INT }).unwrap().committed()
    };
    run(World::flat(2), |world| {
        let overlapping = indexed(vec![(2, 0), (2, 1)]);
        assert_eq!(class(set_view(&*open(world, &path)?, 0, &overlapping, 64)), Some(Class::Io));
        let file = File::open(world, &path, Ok(Mode { reads: true, ..Mode::default() }), &Info::default())?;
        assert_eq!(class(set_view(&file, 0, &indexed(vec![(1, 1), (1, 0)]), 64)), Some(Class::Io));
        set_view(&file, 0, &overlapping, 64)?;
        let read = ints([9; 6]);
        file.access_all(Read, At(1), Ok(read.clone()))?;
        assert_eq!(read.to_vec::<i32>(), [1, 1, 2, 3, 4, 4]);
        file.close()
    });
}

#[test]
fn non_blocking_collectives_may_overlap_and_be_awaited_in_any_order() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data");
    run(World::sites(&[&[2, 1]]).delays(1), |world| {
        let file = open(world, &path)?;
        set_view(&file, world.rank(), &spaced(3), 64)?;
        let start = |call: usize| {
            let data = ints((40 * call..40 * call + 40).map(|index| 3 * index + world.rank()));
            file.start_access_all(Write, Individual, Ok(data), ErrorHandler::Return)
        };
        let requests = (0..4).map(start).collect::<Result<Vec<_>>>()?;
        crate::process::tasks()?.finish()?;
        for request in requests {
            assert_eq!(request.take_result()?.bytes, 160);
        }
        file.close()
    });
    assert_eq!(stored(&path), (0..480).collect::<Vec<_>>());
}

#[test]
fn the_shared_pointer_gives_each_access_a_place_of_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data");
    fs::write(&path, 77i32.to_le_bytes()).unwrap();
    run(World::sites(&[&[2], &[2]]), |world| {
        let file = File::open(world, &path, Ok(Mode { appends: true, ..read_write() }), &Info::default())?;
        for index in 0..25 {
            file.access(Write, Shared, ints([25 * world.rank() + index]))?;
        }
        file.access_ordered(Write, Ok(ints(vec![world.rank(); world.rank()])))?;
        assert_eq!(file.shared_position()?, 4 * 107);
        file.seek_shared(-8, Whence::Current)?;
        assert_eq!(file.shared_position()?, 4 * 105);
        file.close()
    });
    let mut values = stored(&path);
    values[1..101].sort_unstable();
    assert_eq!(values, [77].into_iter().chain(0..100).chain([1, 2, 2, 3, 3, 3]).collect::<Vec<_>>());
}

#[test]
fn in_atomic_mode_no_read_sees_a_mixture_of_writes() {
    let folder = tempfile::tempdir().unwrap();
    run(World::flat(3), |world| {
        let file = open(world, &folder.path().join("data"))?;
        set_view(&file, 0, &spaced(2), 4096)?;
        file.set_atomic(true)?;
        for _ in 0..30 {
            let buffer = ints([world.rank(); 300]);
            file.access(Write, At(0), buffer.clone())?;
            file.access(Read, At(0), buffer.clone())?;
            let values = buffer.to_vec::<i32>();
            assert_eq!(values, [values[0]; 300]);
        }
        file.close()
    });
}

#[test]
fn external32_scales_the_view_and_converts_the_data() {
    let folder = tempfile::tempdir().unwrap();
    let (path, long) = (folder.path().join("data"), Datatype::from(Predefined::Long));
    run(World::flat(1), |world| {
        let file = open(world, &path)?;
        let filetype = Datatype::new(Constructor::Vector {
            count: 2,
            length: 1,
            stride: 2,
            in_bytes: false,
            old: long.clone(),
        })?;
        file.set_view(
            Some(1),
            View::new(&long, &filetype.committed(), Representation::External32),
            &Info::default(),
        )?;
        file.access(Write, Individual, Buffer::from_vec(vec![258i64, -2], long.clone()))?;
        let read = Buffer::from_vec(vec![5i64; 3], long.clone());
        assert_eq!(file.access(Read, At(0), read.clone())?.bytes, 16);
        assert_eq!(read.to_vec::<i64>(), [258, -2, 5]);
        file.close()
    });
    assert_eq!(fs::read(path).unwrap(), [0, 0, 0, 1, 2, 0, 0, 0, 0, 255, 255, 255, 254]);
}

/// A folder for each rank stands for the local disk of its node.
#[test]
fn ranks_that_do_not_share_the_file_are_told_so_and_nothing_is_left_or_changed() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let files = || folders.each_ref().map(|folder| fs::read_dir(folder).unwrap().count());
    let refusals = |name: &(dyn Fn(usize) -> PathBuf + Sync), mode| {
        run(World::sites(&[&[1, 1]]), |world| {
            let error = File::open(world, &name(world.rank()), Ok(mode), &Info::default()).err();
            assert!(
                error.iter().all(|error| error.to_string().contains("do not share the file")),
                "{error:?}"
            );
            Ok(error.map(|error| error.class()))
        })
    };
    let on_own_disk = |rank: usize| folders[rank].path().join("data");
    assert_eq!(refusals(&on_own_disk, read_write()), [Some(Class::NoSuchFile); 2]);
    assert_eq!(files(), [0, 0]);

    for rank in 0..2 {
        fs::write(on_own_disk(rank), "old").unwrap();
        fs::File::open(on_own_disk(rank)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    let read_only = Mode { reads: true, ..Mode::default() };
    assert_eq!(refusals(&on_own_disk, read_write()), [Some(Class::BadFile); 2]);
    assert_eq!(refusals(&on_own_disk, read_only), [None; 2]);
    fs::write(on_own_disk(1), "new").unwrap();
    assert_eq!(refusals(&on_own_disk, read_only), [Some(Class::BadFile); 2]);
    assert_eq!(files(), [1, 1]);

    fs::write(folders[0].path().join("other"), "old").unwrap();
    assert_eq!(
        refusals(&|rank| folders[0].path().join(["data", "other"][rank]), read_write()),
        [Some(Class::BadFile); 2]
    );
    assert_eq!(fs::read(on_own_disk(0)).unwrap(), b"old");
}

/// A lock on the whole file keeps the first rank from showing its own, as a mount with local locks would.
#[test]
fn where_locks_prove_nothing_a_shared_file_opens_but_refuses_atomic_mode() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data");
    let holder = fs::File::create(&path).unwrap();
    rustix::fs::fcntl_lock(&holder, rustix::fs::FlockOperation::LockExclusive).unwrap();
    run(World::flat(2), |world| {
        assert_eq!(class(open(world, &path)?.set_atomic(true)), Some(Class::UnsupportedOperation));
        Ok(())
    });
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_failure_at_one_rank_is_an_error_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data");
    run(World::sites(&[&[2, 1]]), |world| {
        let rank = world.rank();
        let opened = |path: &Path, mode| class(File::open(world, path, Ok(mode), &Info::default()));
        assert_eq!(opened(&path, Mode { creates: false, ..read_write() }), Some(Class::NoSuchFile));
        assert_eq!(opened(&path, Mode { writes: false, ..read_write() }), Some(Class::Amode));
        assert_eq!(opened(&path, Mode { appends: rank == 1, ..read_write() }), Some(Class::NotSame));
        assert_eq!(opened(folder.path(), read_write()), Some(Class::BadFile));
        let file = open(world, &path)?;
        assert_eq!(opened(&path, Mode { is_exclusive: true, ..read_write() }), Some(Class::FileExists));
        assert_eq!(class(file.set_size(rank as i64)), Some(Class::NotSame));
        assert_eq!(class(file.access_all(Write, At(1 - rank as i64), Ok(ints([1])))), Some(Class::Arg));
        assert_eq!(class(file.access(Write, At(i64::MAX), ints([1]))), Some(Class::Arg));
        file.access_all(Write, At(4 * rank as i64), Ok(ints([rank])))?;
        Ok(())
    });
    assert_eq!(stored(&path), [0, 1, 2]);
}

#[test]
fn a_full_disk_at_an_aggregator_is_an_error_at_every_rank() {
    run(World::sites(&[&[2, 1]]), |world| {
        let file = File::open(
            world,
            "/dev/full".as_ref(),
            Ok(Mode { writes: true, ..Mode::default() }),
            &Info::default(),
        )?;
        set_view(&file, world.rank(), &spaced(3), 64)?;
        for count in [1, 12, 100] {
            assert_eq!(class(file.access_all(Write, At(0), Ok(ints(0..count)))), Some(Class::NoSpace));
        }
        file.close()
    });
}
