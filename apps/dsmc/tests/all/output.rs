//! The files of a run.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tierlink::testing::World;
use tierlink_dsmc::Folder;

use crate::study;

fn write(settings: &str) -> impl Fn(&str) -> String + use<> {
    let (folder, study) = (TempDir::new().unwrap(), study(settings));
    World::flat(1).run(|world| {
        Folder::new(folder.path()).write(&study.run(world, |_, _| {})?).unwrap();
        Ok(())
    });
    move |name| fs::read_to_string(folder.path().join(name)).unwrap()
}

fn rows(csv: &str) -> Vec<Vec<f64>> {
    csv.lines().skip(1).map(|line| line.split(',').map(|cell| cell.parse().unwrap()).collect()).collect()
}

#[test]
fn si_tables_agree_with_the_mass_flow_and_with_each_other() {
    let read = write(
        "gas='Ar'; temperature=300; pressure=1e3; outlet_pressure=0; gap=5e-6; length=1; cells='4x3'; per_cell=100; \
         realizations=6",
    );
    let summary: serde_json::Value = serde_json::from_str(&read("summary.json")).unwrap();
    for section in rows(&read("along.csv")) {
        let mass_flow = 6.6335e-26 * section[2] * section[3] * 5e-6;
        assert!((mass_flow / summary["mass_flow"].as_f64().unwrap() - 1.0).abs() < 0.05, "{section:?}");
    }
    let (field, vtk) = (rows(&read("field.csv")), read("field.vtk"));
    assert_eq!(field[4][..2], [0.625e-6, 2.5e-6]);
    assert!(vtk.contains("DIMENSIONS 5 4 1") && vtk.contains("CELL_DATA 12"));
    let densities = vtk
        .lines()
        .skip_while(|line| !line.starts_with("LOOKUP"))
        .skip(1)
        .map_while(|line| line.parse().ok());
    assert_eq!(densities.collect::<Vec<f64>>(), field.iter().map(|cell| cell[2]).collect::<Vec<_>>());
}

#[test]
fn a_sweep_has_a_row_and_a_folder_for_each_width() {
    let read = write("widths=[2, 0.5]; length=1; warmup=5; steps=5; realizations=2");
    assert_eq!(rows(&read("sweep.csv")).iter().map(|row| row[0]).collect::<Vec<_>>(), [2.0, 0.5]);
    assert!(read("sweep.svg").contains("<polyline"));
    assert_eq!(rows(&read("width-1/across.csv")).len(), 8);
}

#[test]
fn the_smallest_run_has_finite_tables_and_plots() {
    let read = write("cells='1x1'; per_cell=1; density_ratio=0; warmup=0; steps=1; realizations=1");
    assert!(rows(&read("field.csv"))[0].iter().all(|value| value.is_finite()));
    assert!(
        read("profiles.svg").contains("temperature")
            && read("summary.json").contains("\"flow_rate_error\": null")
    );
}

/// Writes a quick run into `folder`.
fn store(folder: &Path, settings: &str) -> Result<(), String> {
    let study = study(&format!("length=1; warmup=1; steps=4; realizations=2; {settings}"));
    let written =
        World::flat(1).run(|world| Ok(Folder::new(folder).write(&study.run(world, |_, _| {})?))).remove(0);
    written.map_err(|error| error.to_string())
}

/// Every file and folder below `folder`, with its bytes.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(contents(&path));
        }
        found.insert(path.clone(), fs::read(path).unwrap_or_default());
    }
    found
}

#[track_caller]
fn assert_refused(folder: &Path, settings: &str, cause: &str) {
    let before = contents(folder);
    let error = store(folder, settings).unwrap_err();
    assert!(error.contains(cause), "{error}");
    assert!(contents(folder) == before, "{settings} changed the folder");
}

#[test]
fn a_run_replaces_an_earlier_one_only_if_every_file_has_a_successor() {
    let (sweep, single) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    store(sweep.path(), "widths=[1, 2]").unwrap();
    fs::write(sweep.path().join("width-2/notes"), "mine").unwrap();
    store(sweep.path(), "widths=[1, 2, 3]").unwrap();
    assert_eq!(fs::read_to_string(sweep.path().join("width-2/notes")).unwrap(), "mine");
    assert_refused(sweep.path(), "widths=[1, 2]", "holds a sweep of 3 widths");
    assert_refused(sweep.path(), "width=1", "sweep.csv");

    store(single.path(), "seed=1").unwrap();
    let first = contents(single.path());
    store(single.path(), "seed=2").unwrap();
    let second = contents(single.path());
    assert!(first.keys().eq(second.keys()) && first.values().zip(second.values()).all(|(a, b)| a != b));
    assert_refused(single.path(), "widths=[1, 2]", "holds a run of one width");
}

#[test]
fn a_sweep_is_written_as_it_goes_but_not_over_a_complete_one() {
    let folder = TempDir::new().unwrap();
    let table = || fs::read_to_string(folder.path().join("sweep.csv")).unwrap();
    // Returns the table as it is after the first case.
    let sweep = |seed: u64| {
        let study =
            study(&format!("widths=[1, 2]; length=1; warmup=1; steps=4; realizations=2; seed={seed}"));
        let out = Folder::new(folder.path());
        let tables = World::flat(2).run(|world| {
            let mut early = None;
            let results = study.run_with_interim(
                world,
                |_, _| {},
                |results| {
                    out.write(results).unwrap();
                    out.check_run(2, &[]).unwrap();
                    early = Some(table());
                },
            )?;
            if world.rank() == 0 {
                out.write(&results).unwrap();
            }
            Ok(early)
        });
        assert_eq!(tables[1], None);
        tables[0].clone().unwrap()
    };
    let (early, complete) = (sweep(1), table());
    assert!(rows(&early).len() == 1 && rows(&complete).len() == 2 && complete.starts_with(&early));
    assert_eq!(sweep(2), complete);
    assert_ne!(table(), complete);
}

#[test]
fn a_file_that_no_run_wrote_is_not_replaced() {
    for name in ["summary.json", "along.csv"] {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join(name), r#"{"version": 1, "case": "mine"}"#).unwrap();
        assert_refused(folder.path(), "", name);
    }
}

#[test]
fn a_run_whose_late_file_cannot_be_stored_changes_nothing() {
    let folder = TempDir::new().unwrap();
    store(folder.path(), "widths=[1, 2]").unwrap();
    fs::write(folder.path().join("width-4"), "no folder").unwrap();
    assert_refused(folder.path(), "widths=[1, 2, 3, 4]; seed=2", "width-4");
    fs::set_permissions(folder.path().join("width-2/profiles.svg"), Permissions::from_mode(0o444)).unwrap();
    assert_refused(folder.path(), "widths=[1, 2]; seed=2", "write-protected");
}

#[test]
fn a_sweep_at_a_length_in_metres_says_that_its_shape_varies() {
    let read = write("gas='Ar'; widths=[1, 2]; channel_length=1e-7; warmup=1; steps=4; realizations=2");
    assert!(read("sweep.svg").contains("L = 1e-7 m, so L/H varies"));
    let rows = rows(&read("sweep.csv"));
    assert!((rows[0][6] / rows[1][6] - 2.0).abs() < 1e-9);
    assert_eq!([rows[0][9], rows[1][9], rows[1][10]], [1e-7, 1e-7, 101_325.0]);
}

#[test]
fn a_sweep_of_pressures_keeps_the_channel() {
    let read =
        write("gas='Ar'; pressures=['1 kPa', 2e3]; gap='5 um'; length=1; warmup=1; steps=4; realizations=2");
    assert!(read("sweep.svg").contains("against pressure, H = 5e-6 m, L/H = 1,"));
    let rows = rows(&read("sweep.csv"));
    assert_eq!([&rows[0][8..11], &rows[1][8..11]], [[5e-6, 5e-6, 1e3], [5e-6, 5e-6, 2e3]]);
    assert!((rows[1][0] / rows[0][0] - 2.0).abs() < 1e-12);
    assert!(read("width-2/field.svg").contains("pressure, Pa"));
}

#[test]
fn a_gas_in_equilibrium_has_its_pressure_and_free_path_within_the_errors() {
    let read = write(
        "gas='Ar'; pressure=1e3; closed=true; length=4; cells='16x4'; warmup=20; steps=80; realizations=12",
    );
    let summary: serde_json::Value = serde_json::from_str(&read("summary.json")).unwrap();
    let table = read("along.csv");
    let column = |name| table.lines().next().unwrap().split(',').position(|heading| heading == name).unwrap();
    for (value, error, expected) in [
        ("pressure_Pa", "pressure_error_Pa", 1e3),
        ("knudsen", "knudsen_error", summary["knudsen_number"].as_f64().unwrap()),
        ("mass_flux_kg_per_m2_s", "mass_flux_error_kg_per_m2_s", 0.0),
    ] {
        let squares = rows(&table)
            .into_iter()
            .map(|row| ((row[column(value)] - expected) / row[column(error)]).powi(2));
        let deviations = (squares.sum::<f64>() / 16.0).sqrt();
        assert!((0.4..2.5).contains(&deviations), "{value} is off by {deviations} errors");
    }
}
