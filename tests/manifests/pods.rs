//! Every shipped pod keeps to the layout that cannot make etcd less safe.

use std::process::Command;

use serde_json::{Value, json};

use crate::lab::kubeadm::{self, NEWEST, OLDEST, kubernetes, shipped, yaml};
use crate::lab::member::Member;
use crate::lab::process::run;
use crate::lab::sidecar;

const BUSY_TIMEOUT_SECONDS: u64 = 1800;
const PROBE_DEADLINE_SECONDS: u64 = 5;

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
fn assert_safe(etcd: &Value, sidecar: &Value) {
    for (probe, question) in [("startupProbe", "startupz"), ("livenessProbe", "livez")] {
        let probe = &etcd[probe];
        assert_eq!(list(&probe["exec"]["command"])[..3], ["/opt/etcd-vitals/etcd-vitals", "probe", question]);
        assert!(
            probe["httpGet"].is_null() && probe["timeoutSeconds"].as_u64().unwrap() > PROBE_DEADLINE_SECONDS
        );
        // The probe passes on a bad flag, so a misspelt one would go unnoticed.
        let flags = list(&probe["exec"]["command"])[3..].iter().map(|flag| flag.as_str().unwrap());
        assert!(run(sidecar::command("probe").arg(question).args(flags).arg("--help")).contains("Usage"));
    }
    let startup = |field: &str| etcd["startupProbe"][field].as_u64().unwrap();
    assert!(startup("periodSeconds") * (startup("failureThreshold") - 1) >= BUSY_TIMEOUT_SECONDS);
    assert_eq!(etcd["readinessProbe"]["httpGet"]["port"], 2385);
    assert!(
        list(&etcd["volumeMounts"])
            .contains(&json!({ "name": "etcd-vitals", "mountPath": "/opt/etcd-vitals", "readOnly": true }))
    );

    assert_eq!(sidecar["image"], concat!("localhost/etcd-vitals:", env!("CARGO_PKG_VERSION")));
    assert_eq!(sidecar["imagePullPolicy"], "Never");
    assert_eq!(sidecar["securityContext"]["capabilities"], json!({ "drop": ["ALL"] }));
    assert_eq!(sidecar["securityContext"]["readOnlyRootFilesystem"], true);
    assert!(sidecar["resources"]["requests"]["memory"].is_string());
    let args = list(&sidecar["args"]).iter().map(|arg| arg.as_str().unwrap());
    assert!(run(Command::new(sidecar::binary()).args(args).arg("--help")).contains("Usage"));
}

#[track_caller]
fn assert_safe_pod(pod: &Value) {
    let [etcd, sidecar] = list(&pod["containers"]) else { panic!("{pod}") };
    assert_eq!((&etcd["name"], &pod["initContainers"]), (&json!("etcd"), &Value::Null));
    assert_eq!(pod["shareProcessNamespace"], true);
    assert_safe(etcd, sidecar);
}

#[test]
fn the_oldest_and_the_newest_kubeadm_apply_the_patch() {
    for version in [OLDEST, NEWEST] {
        let scratch = Member::new("scratch");
        let config =
            kubeadm::config(version, 0, 1, shipped("kubeadm").to_str().unwrap(), "/etc/kubernetes/pki");
        std::fs::write(scratch.path("kubeadm.yaml"), config).unwrap();
        let mut command = Command::new(kubernetes(version, "kubeadm"));
        command.args([
            "init",
            "phase",
            "etcd",
            "local",
            "--dry-run",
            "--config",
            &scratch.path("kubeadm.yaml"),
        ]);
        run(command.env("KUBEADM_INIT_DRYRUN_DIR", scratch.folder.path()));
        let files = run(Command::new("find").arg(scratch.folder.path()).args(["-name", "etcd.yaml"]));
        let pod = &yaml(&std::fs::read_to_string(files.trim()).unwrap())[0]["spec"];
        assert_safe_pod(pod);
        let certificates =
            list(&pod["containers"][1]["volumeMounts"]).iter().filter(|mount| mount["name"] == "etcd-certs");
        let files: Vec<_> = certificates.map(|mount| mount["subPath"].clone()).collect();
        assert_eq!(files, ["ca.crt", "healthcheck-client.crt", "healthcheck-client.key"]);
    }
}

#[test]
fn kustomize_builds_the_statefulsets() {
    for overlay in ["statefulset/base", "statefulset/tls"] {
        let objects =
            yaml(&run(Command::new(kubernetes(NEWEST, "kubectl")).arg("kustomize").arg(shipped(overlay))));
        let spec = |kind: &str, name: &str| {
            &objects.iter().find(|o| o["kind"] == kind && o["metadata"]["name"] == name).unwrap()["spec"]
        };
        assert_safe_pod(&spec("StatefulSet", "etcd")["template"]["spec"]);
        assert_eq!(spec("StatefulSet", "etcd")["podManagementPolicy"], "Parallel");
        assert_eq!(spec("Service", "etcd-peers")["publishNotReadyAddresses"], true);
        assert!(spec("Service", "etcd")["publishNotReadyAddresses"].is_null());
        assert_eq!(spec("PodDisruptionBudget", "etcd")["maxUnavailable"], 1);
    }
}

#[test]
fn the_charts_values_have_the_same_layout() {
    let values = &yaml(&std::fs::read_to_string(shipped("bitnami/values.yaml")).unwrap())[0];
    let etcd = json!({
        "startupProbe": values["customStartupProbe"],
        "livenessProbe": values["customLivenessProbe"],
        "readinessProbe": values["customReadinessProbe"],
        "volumeMounts": values["extraVolumeMounts"],
    });
    assert_eq!(values["shareProcessNamespace"], true);
    assert_safe(&etcd, &values["sidecars"][0]);
}
