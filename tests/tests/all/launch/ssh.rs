//! A real sshd, on the loopback interface of a private namespace.

use std::io::Write;
use std::process::{Command, Stdio};

use tierlink_tests::{Run, tierlink_path};

/// Every host name leads to the sshd on port 2222, which has the default limits and takes the key `key`. Nodes are
/// also served on port 2223, which has no limit.
const SET_UP: &str = r#"
    ip link set lo up; mount -t tmpfs run /run; mkdir /run/sshd; cd /run
    ssh-keygen -q -t ed25519 -N '' -f key
    serve() {
        /usr/sbin/sshd -f /dev/null -h /run/key -o AuthorizedKeysFile=/run/key.pub -o StrictModes=no -o PidFile=none "$@"
    }
    serve -o ListenAddress=127.0.0.1:2222; serve -o ListenAddress=127.0.0.1:2223 -o MaxStartups=200
    printf '%s\n' 'HostName 127.0.0.1' 'Port 2222' 'StrictHostKeyChecking no' 'UserKnownHostsFile /dev/null' \
        'LogLevel ERROR' 'IdentityAgent none' >config
    echo 'site = [{ name = "s", gateway = "door", cluster = [{ name = "c", nodes = "n[1-2]", slots = 1 }] }]' >grid.toml
    until ssh -n -F config -i key door true 2>/dev/null; do sleep 0.1; done
"#;

fn beside_sshd(script: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", "-ec"]);
    command.arg(format!("{SET_UP}{script}")).env("TIERLINK", tierlink_path()).stdin(Stdio::null());
    command.env("SHELL", "/bin/sh");
    command
}

#[test]
#[ignore = "needs root and openssh-server"]
fn many_nodes_start_behind_a_bastion_of_the_ssh_config() {
    let script = r#"
        printf '%s\n' 'IdentityFile /run/key' 'Host n*' 'Port 2223' 'ProxyJump door' 'Host *' | cat - config >jump
        "$TIERLINK" run --rsh 'ssh -F /run/jump' -H 'n[1-24]' --failure-timeout 100 echo up"#;
    assert_eq!(beside_sshd(script).finish().succeeds().stdout, "up\n".repeat(24));
}

#[test]
#[ignore = "needs root and openssh-server"]
fn options_reach_the_gateway_and_the_configs_own_command_and_terminal_do_no_harm() {
    let script = r#"
        printf '%s\n' 'RemoteCommand tmux' 'RequestTTY force' >>config
        "$TIERLINK" run --rsh 'ssh -F /run/config -i /run/key' --topology grid.toml --failure-timeout 100 echo up"#;
    assert_eq!(beside_sshd(script).finish().succeeds().stdout, "up\nup\n");
}

#[test]
#[ignore = "needs root and openssh-server"]
fn a_gateway_that_allows_no_jump_takes_a_nested_login() {
    let script = r#"
        serve -o ListenAddress=127.0.0.1:2224 -o AllowTcpForwarding=no
        printf '%s\n' 'IdentityFile /run/key' 'LogLevel INFO' 'Host door' 'Port 2224' 'Host *' | cat - config >strict
        mount --bind strict /etc/ssh/ssh_config
        if "$TIERLINK" run --topology grid.toml true; then exit 9; fi
        "$TIERLINK" run --topology grid.toml --nested-login --failure-timeout 100 echo up"#;
    assert_eq!(beside_sshd(script).finish().succeeds().says("--nested-login").stdout, "up\nup\n");
}

#[test]
#[ignore = "needs root, openssh-server and bsdutils"]
fn prompts_come_one_at_a_time_and_an_abandoned_one_leaves_the_echo_on() {
    let script = r#"
        cp key locked; ssh-keygen -q -p -N sesame -f locked
        run='"$TIERLINK" run --rsh "ssh -F /run/config -i /run/locked" --stdin none --failure-timeout 100'
        if setsid -w sh -c "$run -H a,b true"; then exit 9; fi
        script -qec "trap : INT; $run -H a,b echo up; $run --topology grid.toml true; stty -a" /dev/null
        exit"#;
    let mut job = beside_sshd(script).env_remove("SSH_ASKPASS").stdin(Stdio::piped()).start();
    let mut keyboard = job.stdin();
    for (prompts, typed) in [(1, "sesame\n"), (2, "sesame\n"), (3, "\x03")] {
        job.stdout_when(|text| text.matches("Enter passphrase").count() == prompts);
        keyboard.write_all(typed.as_bytes()).unwrap();
    }
    let shown = job.finish().succeeds().says("ssh-agent").stdout;
    assert!(
        shown.matches("up\r\n").count() == 2 && shown.contains(" echo ") && !shown.contains("sesame"),
        "{shown}"
    );
}
