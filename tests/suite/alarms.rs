//! Alarms change readiness or raise a warning, and never cause a restart.

use etcd_client::{AlarmAction, AlarmType};

use crate::lab::cluster::Cluster;
use crate::lab::member::Member;
use crate::lab::sidecar::Sidecar;

#[test]
fn nospace_is_a_warning() {
    let member = Member::single(|member| _ = member.flag("--quota-backend-bytes=1048576"));
    let sidecar = Sidecar::serving(&member);
    let livez = sidecar.watch("/livez");
    member.exhaust_quota();
    sidecar.expect_warning(&format!("NOSPACE alarm on member {:x}", member.admin().id()));
    sidecar.expect_lasting("serving", "reads work");
    assert_eq!(sidecar.metric(r#"alarm{alarm="NOSPACE"}"#), 1.0);
    assert_eq!(sidecar.metric("db_quota_bytes"), 1048576.0);
    assert_eq!(sidecar.get("/health"), (503, r#"{"health":"false","reason":"ALARM NOSPACE"}"#.into()));
    assert_eq!(sidecar.get("/health?exclude=NOSPACE"), (200, r#"{"health":"true","reason":""}"#.into()));
    livez.assert_never_failed();
}

#[test]
fn any_members_corrupt_alarm_takes_this_one_out_of_service() {
    let cluster = Cluster::three();
    let sidecar = Sidecar::serving(&cluster[0]);
    let livez = sidecar.watch("/livez");
    let other = cluster[1].admin().id();
    cluster[0].admin().alarm(AlarmAction::Activate, AlarmType::Corrupt, other);
    sidecar.expect_lasting("corrupt", &format!("member {other:x}"));
    assert!(sidecar.get("/readyz").1.contains("?exclude=CORRUPT"));
    assert_eq!(sidecar.get("/health").1, r#"{"health":"false","reason":"ALARM CORRUPT"}"#);
    for path in ["/readyz?exclude=corrupt", "/readyz?exclude=data_corruption", "/health?exclude=CORRUPT"] {
        assert_eq!(sidecar.code(path), 200, "{path}");
    }
    cluster[0].admin().alarm(AlarmAction::Deactivate, AlarmType::Corrupt, other);
    sidecar.expect_serving();
    livez.assert_never_failed();
}
