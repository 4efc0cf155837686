//! The command that `doctor` prints for certificates, run with the real kubeadm.

use crate::lab::cluster::Cluster;
use crate::lab::doctor::{commands, contents, doctor, expect, shell};
use crate::lab::kubeadm::{NEWEST, kubernetes};
use crate::lab::pki::{P256, Pki, SERVER};
use crate::lab::process::{run, said};
use crate::lab::until_true;

#[test]
fn it_renews_every_certificate_that_etcd_and_its_clients_use() {
    let pki = Pki::new(P256);
    std::fs::create_dir(pki.path("etcd")).unwrap();
    let names = ["etcd/server", "etcd/peer", "etcd/healthcheck-client", "apiserver-etcd-client"];
    pki.issue("server", "ca", 5, SERVER);
    for (from, to) in names.map(|name| ("server", name)).into_iter().chain([("ca", "etcd/ca")]) {
        for kind in ["crt", "key"] {
            pki.write(&format!("{to}.{kind}"), pki.read(&format!("{from}.{kind}")));
        }
    }
    let mut cluster = Cluster::plan(3, |member| {
        member.use_tls();
        member.peer_url = member.peer_url.replace("http:", "https:");
        for (prefix, name) in [("", "server"), ("peer-", "peer")] {
            for (flag, file) in [
                ("cert", format!("{name}.crt")),
                ("key", format!("{name}.key")),
                ("trusted-ca", "ca.crt".into()),
            ] {
                member.flag(format!("--{prefix}{flag}-file={}", pki.path(&format!("etcd/{file}"))));
            }
        }
    })
    .started();
    cluster[0].admin().put("kept").unwrap();
    let finding = expect(&mut doctor(&cluster[0]), "certificate_expiring");
    let (real, folder) = (kubernetes(NEWEST, "kubeadm"), pki.path(""));
    let in_our_folder =
        format!(r#"kubeadm() {{ {} "$@" --cert-dir {folder} --kubeconfig /dev/null; }}"#, real.display());
    run(&mut shell(&format!("{in_our_folder}; {}", commands(&finding)[0])));
    assert!(names.iter().all(|name| pki.expiry(name) > pki.expiry("server") + 300.0 * 86400.0));
    cluster[1].kill();
    cluster[1].start();
    until_true("a problem remains", || said(&mut doctor(&cluster[1])).0 == 0);
    assert_eq!(contents(&cluster[1]), [(b"key".into(), b"kept".into())]);
}
