//! Settings: errors, warnings and units.

use tierlink_dsmc::{Case, CaseError, Settings};

fn cases(settings: &str) -> Result<Vec<Case>, CaseError> {
    Settings::parse(&settings.replace(';', "\n"))?.cases()
}

#[test]
fn bad_settings_are_refused_with_their_cause() {
    for (settings, cause) in [
        ("width=0", "width must be from"),
        ("widths=[1, -2]", "not -2.0"),
        ("widths=[]", "number of widths"),
        ("cells='0x6'", "line 1: cells must be at least 1x1"),
        ("cells='60'", "such as 60x6"),
        ("cells='99999x99999'", "at most 65536"),
        ("per_cell=0", "per_cell must"),
        ("steps=0", "steps must"),
        ("realizations=0", "realizations must"),
        ("parts=61", "parts must be from 1 to 60"),
        ("density_ratio=1", "drives no flow"),
        ("gas='phlogiston'", "one of helium"),
        ("gap=1e-6", "need a gas"),
        ("gas='Ar'; gap=1e-6; width=1", "width and gap"),
        ("gas='Ar'; gap=-1e-6", "gap, in mean free paths"),
        ("closed=true; density_ratio=0.5", "takes no density_ratio"),
        ("gas='N2'; temperature=25", "line 2: a temperature of 25 K is far below"),
        ("gas='He'; temperature=20.5", "\"20.5 C\" if Celsius is meant"),
        ("gas='N2'; temperature='25 K'", "the range of nitrogen's model"),
        ("gas='N2'; temperature=0", "Celsius is written"),
        ("gas='N2'; temperature='25,5 C'", "such as"),
        ("gas='N2'; temperature=[300]", "line 2"),
        ("width='1 um'", "no quotes or unit"),
        ("gas='N2'; pressure='1 mpa'", "line 2: a pressure must be"),
        ("gas='N2'; gap='0,5 um'", "with a decimal point"),
        ("gas='N2'; pressures=[1, 2]", "needs the gap"),
        ("gas='N2'; viscosity=1e-5", "needs molar_mass"),
        ("gas='CH4'; viscosity=1e-5; molar_mass=0.016; omega=0.84", "in g/mol"),
        ("sweep=true; width=1", "width and sweep"),
        ("per_cell=2.5", "whole number"),
        ("gas='N2'; pressure=1e8", "dense gas"),
        ("width=5000", "too many mean free paths"),
        ("per_cell=1000000", "raise parts"),
        ("width=1; lenght=2", "line 2: unknown key `lenght`; did you mean `length`?"),
        ("per-cell=1; per_cell=2", "given twice"),
        ("seed=1; steps=-4", "line 2"),
        ("a=1; version=2", "version 2"),
        ("width=", "line 1"),
        ("", "no settings"),
    ] {
        let error = cases(settings).unwrap_err().to_string();
        assert!(error.contains(cause), "{settings}: {error}");
    }
}

#[test]
fn no_number_may_be_nan_or_infinite() {
    let reduced = ["width", "length", "density_ratio", "omega", "accommodation", "dt", "target_error"];
    for key in
        reduced.into_iter().chain(["temperature", "pressure", "outlet_pressure", "gap", "channel_length"])
    {
        for value in ["nan", "inf", "-1"] {
            let error = cases(&format!("gas='air'; {key}={value}")).unwrap_err().to_string();
            assert!(error.starts_with(key), "{key}={value}: {error}");
        }
    }
}

#[test]
fn deep_nesting_is_refused() {
    assert!(cases(&format!("widths={}", "[".repeat(50_000))).is_err());
}

#[test]
fn defaults_are_safe_and_coarse_choices_get_a_warning() {
    for case in cases("widths=[0.01, 0.5, 1, 3, 20]; density_ratio=2").unwrap() {
        assert_eq!(case.warnings(), [""; 0], "{case}");
    }
    for (settings, warning) in [
        ("width=7; cells='60x6'", "as cells 280x28 does"),
        ("width=7; dt=0.2", "time step"),
        ("per_cell=2", "same pairs"),
        ("warmup=10", "not be steady"),
        ("gas='N2'", "rotational"),
    ] {
        let warnings = cases(settings).unwrap()[0].warnings();
        assert!(matches!(&warnings[..], [only] if only.contains(warning)), "{settings}: {warnings:?}");
    }
}

#[test]
fn si_units_resolve_to_reduced_ones() {
    // Argon's variable hard spheres of 0.417 nm have a mean free path of 48.8 nm at 273 K and 100 kPa.
    let si =
        "gas='argon'; temperature=273; pressure=1e5; outlet-pressure=5e4; gap=488e-9; channel_length=976e-9";
    let case = cases(si).unwrap().remove(0);
    assert!((case.width() - 10.0).abs() < 0.05, "{case}");
    assert!(case.to_string().contains("L/H = 2, n2/n1 = 0.5"), "{case}");
    assert!((case.scales().unwrap().speed() - 337.1).abs() < 0.1);
}

#[test]
fn a_flag_replaces_the_files_other_form_of_it() {
    let file = Settings::parse("gas='He'\ngap=1e-6\nseed=4").unwrap();
    let merged = Settings::parse("width=2").unwrap().over(file);
    assert_eq!(merged, Settings::parse("gas='He'\nwidth=2\nseed=4").unwrap());
}

#[test]
fn a_temperature_may_have_a_unit() {
    for (text, kelvin) in
        [("300", 300.0), ("'25 C'", 298.15), ("'-10°c'", 263.15), ("'20K'", 20.0), ("3e2", 300.0)]
    {
        let case = cases(&format!("gas='He'; temperature={text}")).unwrap().remove(0);
        assert!((case.scales().unwrap().temperature() - kelvin).abs() < 1e-9, "{text}");
    }
}

#[test]
fn widths_that_replace_a_gap_keep_the_channels_shape() {
    let file = Settings::parse("gas='N2'\npressure=1e4\ngap=0.5e-6\nchannel_length=2e-6").unwrap();
    for case in Settings::parse("widths=[0.3, 1, 4]").unwrap().over(file).cases().unwrap() {
        assert!(case.to_string().contains("L/H = 4,"), "{case}");
    }
}

#[test]
fn other_spellings_give_the_same_case() {
    let plain =
        cases("gas='N2'; pressure=1e4; outlet_pressure=5e3; gap=0.7e-6; channel_length=1e-6; per_cell=100");
    let spelt = "gas='N2'; pressure='10 kpa'; outlet_pressure='50mbar'; gap='0.7 µm'; channel_length='1e3 nm'; per_cell=1e2";
    assert_eq!(cases(spelt).unwrap(), plain.unwrap());
    assert_eq!(cases("sweep=true").unwrap().len(), 7);

    let folder = tempfile::tempdir().unwrap();
    let text = "\u{feff}width = 2\r\noutput = 'results'\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    std::fs::write(folder.path().join("case.toml"), text.collect::<Vec<_>>()).unwrap();
    let read = Settings::read(folder.path().join("case.toml")).unwrap();
    assert_eq!((read.width, read.output), (Some(2.0), Some(folder.path().join("results"))));
}

#[test]
fn a_gas_of_ones_own_with_argons_figures_is_argon() {
    let width = |gas: &str| cases(&format!("{gas}; temperature=400; gap='100 nm'")).unwrap()[0].width();
    let own = "gas='mine'; molar_mass=39.948; viscosity='21.17 uPa s'; viscosity_temperature=273; omega=0.81";
    assert!((width(own) / width("gas='Ar'") - 1.0).abs() < 1e-12);
}

#[test]
fn a_cost_counts_particles_and_realizations() {
    let cost = crate::study("cells='10x5'; density_ratio=0.5; target_error=0.01").cost();
    assert_eq!((cost.cases[0].particles, cost.realizations, cost.is_lower_bound), (750.0, 10, true));
    assert!(cost.core_seconds > 0.0 && cost.core_seconds == 10.0 * cost.cases[0].core_seconds);
}
