//! The files of a run.

use std::fs;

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

#[test]
fn a_run_removes_the_earlier_runs_files_and_no_others() {
    let folder = TempDir::new().unwrap();
    let names_after = |widths: &str| {
        let study = study(&format!("widths={widths}; length=1; warmup=1; steps=4; realizations=2"));
        let results =
            World::flat(1).run(|world| Ok(Folder::new(folder.path()).write(&study.run(world, |_, _| {})?)));
        assert!(results[0].is_ok());
        let names =
            fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        Vec::from_iter(std::collections::BTreeSet::from_iter(names)).join(" ")
    };
    let single = "across.csv along.csv field.csv field.vtk profiles.svg summary.json";
    assert_eq!(names_after("[1]"), single);
    assert_eq!(names_after("[1, 2, 3]"), "summary.json sweep.csv sweep.svg width-1 width-2 width-3");
    fs::write(folder.path().join("width-2/notes"), "mine").unwrap();
    assert_eq!(names_after("[1, 2]"), "summary.json sweep.csv sweep.svg width-1 width-2");
    assert_eq!(names_after("[1]"), format!("{single} width-2"));
    assert_eq!(fs::read_dir(folder.path().join("width-2")).unwrap().count(), 1);
}
