//! Which checkpoint is restored, and who gets what.

use std::fs;
use std::path::{Path, PathBuf};

use tierlink::testing::World;
use tierlink_checkpoint::{Checkpoints, Error, Snapshot};

use crate::{check, open, save};

fn grid() -> World {
    World::sites(&[&[2, 1], &[1]])
}

fn save_steps(disks: &Path, steps: &[u64]) {
    grid().run(|world| {
        let mut checkpoints = open(world, disks)?;
        steps.iter().try_for_each(|&step| save(world, &mut checkpoints, step, 3))?;
        Ok(checkpoints.wait()?)
    });
}

/// The step and what was skipped, or the error.
fn restore(disks: &Path) -> Result<Option<(u64, Vec<String>)>, String> {
    let restore = |world: &tierlink::Comm| {
        let Some(restored) = open(world, disks)?.restore()? else { return Ok(None) };
        check(&restored)?;
        Ok::<_, Error>(Some((restored.step(), restored.skipped().to_vec())))
    };
    grid().run(|world| Ok(restore(world).map_err(|error| error.to_string()))).remove(0)
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries
}

/// The files of one rank's part, in the checkpoint that is so many before the newest.
fn files_of(disks: &Path, age: usize, rank: usize) -> Vec<PathBuf> {
    let files =
        entries(disks).into_iter().flat_map(|disk| entries(entries(&disk).iter().nth_back(age).unwrap()));
    files.filter(|file| file.to_str().unwrap().ends_with(&format!("-{rank}-of-4"))).collect()
}

fn damage(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    *bytes.iter_mut().nth_back(6).unwrap() ^= 1;
    fs::write(file, bytes).unwrap();
}

#[test]
fn any_number_of_ranks_gets_every_element_and_state_once() {
    let folder = tempfile::tempdir().unwrap();
    World::flat(4).run(|world| Ok(save(world, &mut Checkpoints::open(world, folder.path())?, 7, 1)?));
    for (ranks, lengths) in
        [(4, &[1, 2, 3, 4][..]), (1, &[10]), (3, &[4, 3, 3]), (12, &[1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 0])]
    {
        let shares = World::flat(ranks).run(|world| {
            let restored = Checkpoints::open(world, folder.path())?.restore()?.unwrap();
            Ok((check(&restored)?, restored.states::<(usize, f64)>("state")?))
        });
        assert!(shares.iter().map(|share| &share.0).eq(lengths));
        assert!(shares.iter().flat_map(|share| &share.1).map(|state| state.0).eq(0..4));
    }
}

#[test]
fn a_site_may_lose_all_its_disks() {
    for lost in [&[0, 1][..], &[2]] {
        let disks = tempfile::tempdir().unwrap();
        save_steps(disks.path(), &[1]);
        let nodes = entries(disks.path());
        lost.iter().for_each(|&node| fs::remove_dir_all(&nodes[node]).unwrap());
        assert_eq!(restore(disks.path()), Ok(Some((1, vec![]))));
    }
}

#[test]
fn damage_falls_back_on_the_copy_then_on_the_one_before_and_is_then_an_error() {
    let disks = tempfile::tempdir().unwrap();
    assert_eq!(restore(disks.path()), Ok(None));
    save_steps(disks.path(), &[1, 2, 3]);
    assert!(entries(disks.path()).iter().all(|disk| entries(disk).len() == 2));

    let newest = files_of(disks.path(), 0, 1);
    damage(&newest[0]);
    assert_eq!(restore(disks.path()), Ok(Some((3, vec![]))));
    damage(&newest[1]);
    let (step, skipped) = restore(disks.path()).unwrap().unwrap();
    assert!(step == 2 && skipped[0].contains("rank 1 of 4") && skipped[0].contains("damaged"), "{skipped:?}");
    files_of(disks.path(), 1, 3).iter().for_each(|file| fs::remove_file(file).unwrap());
    let error = restore(disks.path()).unwrap_err();
    assert!(error.contains("no complete checkpoint") && error.contains("rank 3 of 4"), "{error}");
}

#[test]
fn a_run_that_does_not_restore_leaves_the_checkpoints_of_the_one_before() {
    let disks = tempfile::tempdir().unwrap();
    save_steps(disks.path(), &[100]);
    grid().run(|world| {
        let mut checkpoints = open(world, disks.path())?;
        (1..=3).try_for_each(|step| save(world, &mut checkpoints, step, 1))?;
        Ok(checkpoints.discard()?)
    });
    assert_eq!(restore(disks.path()), Ok(Some((100, vec![]))));
}

#[test]
fn ranks_that_disagree_all_hear_of_it_and_can_go_on() {
    let disks = tempfile::tempdir().unwrap();
    grid().run(|world| {
        let mut checkpoints = open(world, disks.path())?;
        checkpoints.save(Snapshot::new(1).array(if world.rank() == 2 { "b" } else { "a" }, &[0u8]))?;
        assert!(checkpoints.wait().unwrap_err().to_string().contains("step 1 was not saved: rank 2"));
        checkpoints.save(Snapshot::new(2).array("a", &[1.0f64]))?;
        let restored = checkpoints.restore()?.unwrap();
        assert!(restored.array::<u64>("a").unwrap_err().to_string().contains("is an array of f64"));
        assert!(restored.shared::<f64>("b").unwrap_err().to_string().contains("does not exist"));
        Ok(())
    });
}

#[test]
fn only_the_files_of_checkpoints_are_ever_removed() {
    let folder = tempfile::tempdir().unwrap();
    let users = folder.path().join("checkpoint-500/complete");
    fs::create_dir_all(users.parent().unwrap()).unwrap();
    fs::write(&users, "").unwrap();
    let cut_short = folder.path().join("checkpoint-1000000000000000");
    fs::create_dir(&cut_short).unwrap();
    ["part-0-of-2", ".tierlink-draft", "notes"]
        .iter()
        .for_each(|name| fs::write(cut_short.join(name), "").unwrap());
    World::flat(2).run(|world| {
        let mut checkpoints = Checkpoints::open(world, folder.path())?;
        assert!(checkpoints.restore()?.is_none());
        save(world, &mut checkpoints, 1, 1)?;
        checkpoints.restore()?.unwrap();
        Ok(checkpoints.discard()?)
    });
    assert!(users.exists());
    assert_eq!((entries(folder.path()).len(), entries(&cut_short)), (2, vec![cut_short.join("notes")]));
}

#[test]
fn a_value_is_never_restored_in_part_nor_saved_if_it_could_not_be_restored() {
    #[derive(serde::Serialize, serde::Deserialize)]
    enum Chain {
        End,
        Link(Box<Chain>),
    }
    let chain = |links| (0..links).fold(Chain::End, |chain, _| Chain::Link(Box::new(chain)));
    let folder = tempfile::tempdir().unwrap();
    World::flat(1).run(|world| {
        let mut checkpoints = Checkpoints::open(world, folder.path())?;
        checkpoints.save(Snapshot::new(1).state("point", &[1, 2, 3]).shared("chain", &chain(255)))?;
        checkpoints.save(Snapshot::new(2).shared("chain", &chain(256)))?;
        assert!(checkpoints.wait().unwrap_err().to_string().contains("nested more than 255 deep"));
        let restored = checkpoints.restore()?.unwrap();
        restored.shared::<Chain>("chain")?;
        assert!(restored.states::<[u8; 2]>("point").unwrap_err().to_string().contains("holds more"));
        Ok(())
    });
}
