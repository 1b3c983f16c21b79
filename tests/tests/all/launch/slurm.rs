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

#[test]
#[ignore = "needs root and slurm-wlm"]
fn every_usual_way_into_an_allocation_gives_the_ranks_their_nodes_whole() {
    let script = r#"
        cd /run
        count() { "$@" | sort | uniq -c | xargs; }
        where='echo $SLURMD_NODENAME:$(nproc)'
        batch() { sbatch --quiet --wait -o out "$@" --wrap "SLURM_CONF=$SLURM_CONF $TIERLINK run sh -c '$where'"; cat out; }
        whole=$(salloc --quiet -w n1 -n1 -c2 srun -c2 nproc)
        {
            count batch -w n1 -n2 --export=NONE
            SRUN_CPUS_PER_TASK=1 count batch -w n1 -n2 -c1
            count salloc --quiet -w n1,n2 -n4 srun -N1 -n1 "$TIERLINK" run sh -c "$where"
            count salloc --quiet -w n1 -n2 : -w n3 -n2 "$TIERLINK" run sh -c "$where"
            echo 'site = [{ name = "s", launch = "slurm", cluster = [{ name = "c", nodes = "n4" }] }]' >site.toml
            count "$TIERLINK" run --topology site.toml sh -c "$where"
        } | sed "s/:$whole//g""#;
    assert_eq!(on_cluster(script).succeeds().stdout, "2 n1\n2 n1\n2 n1 2 n2\n2 n1 2 n3\n2 n4\n");
}

#[test]
#[ignore = "needs root and slurm-wlm"]
fn ranks_see_all_gpus_of_their_node_however_those_were_asked_for() {
    let script = r#"
        for request in '-n4 --gpus-per-task=1' '-n4 --gpus=4' '--gpus=4 --ntasks-per-gpu=1' '-n4 --gres=gpu:2'; do
            salloc --quiet -N2 $request "$TIERLINK" run --timeout 60 printenv CUDA_VISIBLE_DEVICES | xargs
        done
        salloc --quiet -N2 -n3 --gpus-per-task=1 "$TIERLINK" run printenv CUDA_VISIBLE_DEVICES | sort | xargs"#;
    assert_eq!(on_cluster(script).succeeds().stdout, "0,1 0,1 0,1 0,1\n".repeat(4) + "0 0,1 0,1\n");
}

#[test]
#[ignore = "needs root and slurm-wlm"]
fn slurms_warning_and_cancellation_let_the_ranks_save() {
    let script = r#"
        cd /run
        echo 'trap "echo warned" USR1; trap "sleep 1; echo saved; exit" TERM; echo ready
            while :; do sleep 0.1; done 2>/dev/null' >rank
        job=$(sbatch --parsable -N2 -o out --wrap '"$TIERLINK" run --grace-period 20 sh rank')
        twice() { until [ "$(grep -c $1 out 2>/dev/null)" -ge 2 ]; do sleep 0.1; done 2>/dev/null; }
        twice ready; scancel --signal=USR1 $job; twice warned; scancel --signal=TERM $job; twice saved"#;
    on_cluster(script).succeeds();
}

#[test]
#[ignore = "needs root, slurm-wlm and bsdutils"]
fn a_program_typed_into_an_interactive_step_runs_alone() {
    let script = r#"
        export SHELL=/bin/sh
        script -qec "srun -N1 -n2 --pty bash --norc -ic '[ \$SLURM_PROCID = 0 ] && \$SCENARIO launch count; true'" /dev/null"#;
    assert!(on_cluster(script).succeeds().stdout.contains("1 ranks on 1 nodes"));
}
