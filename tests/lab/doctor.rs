//! Runs `etcd-vitals doctor`, and then the commands that it prints.

use std::process::Command;

use etcd_client::GetOptions;
use serde_json::Value;

use super::member::{Member, tool};
use super::process::said;
use super::sidecar::command;
use super::until;

pub fn doctor(member: &Member) -> Command {
    let mut command = command("doctor");
    command.envs(member.settings()).current_dir(member.folder.path());
    command
}

/// Waits for this to be the first finding.
#[track_caller]
pub fn expect(doctor: &mut Command, problem: &str) -> Value {
    doctor.arg("--output=json");
    until(|| {
        let (code, text) = said(doctor);
        let finding = serde_json::from_str::<Value>(&text).map_err(|_| text.clone())?["findings"][0].clone();
        (code == 1 && finding["problem"] == problem).then_some(finding).ok_or(text)
    })
}

#[track_caller]
pub fn expect_healthy(member: &Member) {
    until(|| {
        Some(said(&mut doctor(member))).filter(|(code, _)| *code != 0).map_or(Ok(()), |(_, text)| Err(text))
    });
}

pub fn commands(finding: &Value) -> Vec<&str> {
    finding["steps"].as_array().unwrap().iter().filter_map(|step| step["command"].as_str()).collect()
}

pub fn shell(script: &str) -> Command {
    let path = format!("{}:/usr/bin:/bin", tool("ETCDCTL_BIN").parent().unwrap().display());
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", script]).env_clear().env("PATH", path);
    shell
}

/// Runs the commands in a shell, and gives the member the settings that they export.
#[track_caller]
pub fn follow(finding: &Value, member: &mut Member) {
    assert!(!commands(finding).is_empty(), "{finding}");
    for line in commands(finding) {
        let mut shell = shell(&format!("{line} >&2; env"));
        shell.current_dir(member.folder.path());
        // etcd refuses a change of membership for five seconds after a peer connects.
        let env = until(|| {
            Some(said(&mut shell)).map(|(code, text)| if code == 0 { Ok(text) } else { Err(text) }).unwrap()
        });
        let exported = env.lines().filter_map(|line| line.strip_prefix("ETCD_")?.split_once('='));
        for (name, value) in exported.filter(|_| line.starts_with("export")) {
            member.flag(format!("--{}={value}", name.to_lowercase().replace('_', "-")));
        }
    }
}

/// Every key with its value, as that member has them.
pub fn contents(member: &Member) -> Vec<(Vec<u8>, Vec<u8>)> {
    let all = until(|| {
        member.admin().call(async |client| client.get("", Some(GetOptions::new().with_all_keys())).await)
    });
    all.kvs().iter().map(|pair| (pair.key().into(), pair.value().into())).collect()
}

/// Diagnoses a member, follows the cure, and sees it serve as a voter with every key that its peer had.
#[track_caller]
pub fn cure(member: &mut Member, problem: &str, peer: &Member) -> Value {
    until(|| peer.admin().call(async |client| client.put("kept", "through the cure", None).await));
    let (before, finding) = (contents(peer), expect(doctor(member).arg("--deep"), problem));
    assert!(!commands(&finding).concat().contains(&member.client_url));
    member.kill();
    follow(&finding, member);
    peer.until_serving();
    member.start();
    if commands(&finding).concat().contains("member add") {
        follow(&expect(&mut doctor(member), "learner_caught_up"), member);
    }
    member.until_serving();
    expect_healthy(member);
    assert_eq!([contents(member), contents(peer)], [before.clone(), before]);
    finding
}
