//! A real Slurm of four nodes, from `benches/testbed/slurm`.

use std::process::{Command, Stdio};

use tierlink_tests::{Finished, Run, repository, scenario_path, tierlink_path};

fn on_cluster(script: &str) -> Finished {
    Command::new(repository("benches/testbed/slurm"))
        .args(["bash", "-ec", script])
        .env("TIERLINK", tierlink_path())
        .env("SCENARIO", scenario_path())
        .env("TIERLINK_SECRET_FILE", "/run/secret")
        .stdin(Stdio::null())
        .finish()
}

const PLACES: &str =
    "lab/left/n1 lab/left/n1 lab/left/n2 lab/left/n2 lab/right/n3 lab/right/n3 lab/right/n4 lab/right/n4\n";

#[test]
#[ignore = "needs root and slurm-wlm"]
fn tierlink_run_takes_its_nodes_and_switches_from_an_allocation() {
    let script = r#"
        sbatch --quiet --wait -N4 -n8 -o /run/out --wrap '"$TIERLINK" run "$SCENARIO" launch places'
        cat /run/out
        head -c 1000000 /dev/urandom >/run/data
        salloc --quiet -N2 "$TIERLINK" run --stdin 1 cat </run/data | cmp - /run/data
        salloc --quiet -N4 "$TIERLINK" run sh -c '[ $SLURMD_NODENAME = n3 ] && exit 7; sleep 1000'"#;
    assert_eq!(on_cluster(script).exits(7).says("lab/right/n3").stdout, PLACES);
}

#[test]
#[ignore = "needs root and slurm-wlm"]
fn plain_srun_makes_one_job_or_says_how_to_make_the_secret() {
    let script = r#"
        if srun -N4 -n8 "$SCENARIO" launch places; then exit 9; fi
        (umask 077; head -c 32 /dev/urandom >/run/secret)
        srun -N4 -n8 "$SCENARIO" launch places"#;
    assert_eq!(on_cluster(script).succeeds().says("/dev/urandom").stdout, PLACES);
}

#[test]
#[ignore = "needs root and slurm-wlm"]
fn a_site_can_name_slurm_as_its_launch_method() {
    let script = r#"
        printf '%s\n' '[[site]]' 'name = "s"' 'launch = "slurm"' 'slurm_args = ["--partition=all"]' \
            'cluster = [{ name = "c", nodes = "n[2-3]", slots = 2 }]' >/run/site.toml
        "$TIERLINK" run --topology /run/site.toml printenv SLURMD_NODENAME"#;
    assert_eq!(on_cluster(script).succeeds().sorted_lines(), ["n2", "n2", "n3", "n3"]);
}
