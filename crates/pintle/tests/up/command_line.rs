use std::process::Command;

use crate::server::pintle;

fn printed(arguments: &[&str]) -> String {
    let home = tempfile::tempdir().unwrap();
    let done = pintle(home.path(), arguments).output().unwrap();
    assert!(done.status.success(), "{arguments:?}: {done:?}");
    String::from_utf8(done.stdout).unwrap()
}

#[test]
fn the_help_fits_one_screen_and_starts_with_pintle_up() {
    let help = printed(&["--help"]);
    assert!(help.lines().count() < 24 && help.lines().all(|line| line.len() <= 80), "{help}");
    assert!(help.lines().take(3).any(|line| line.trim_start().starts_with("pintle up ")), "{help}");
}

#[test]
fn bash_completes_commands_and_the_flags_that_work() {
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, printed(&["completions", "bash"])).unwrap();
    let complete = r#"source "$0"; COMP_WORDS=(pintle "$@"); COMP_CWORD=$#
        _pintle pintle "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[*]}""#;
    let cases = [
        ("kube", "kube-apiserver"),
        ("up --sec", "--secure-port"),
        ("etcd --data", "--data-dir"),
        ("etcdutl snapshot res", "restore"),
        ("kube-apiserver --tls-cert", "--tls-cert-file"),
        ("kube-apiserver --permit-address", ""),
    ];
    for (typed, want) in cases {
        let shown = Command::new("bash").args(["-c", complete]).arg(script.path()).args(typed.split(' ')).output();
        assert_eq!(String::from_utf8(shown.unwrap().stdout).unwrap().trim_end(), want, "{typed}");
    }
}

#[test]
fn other_shells_get_a_script_and_an_unknown_one_an_error() {
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        let script = printed(&["completions", shell]);
        assert!(script.contains("listen-client-urls") && script.contains("etcd-servers"), "{shell}");
    }
    let home = tempfile::tempdir().unwrap();
    let refused = pintle(home.path(), &["completions", "csh"]).output().unwrap();
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("bash, elvish, fish"));
}
