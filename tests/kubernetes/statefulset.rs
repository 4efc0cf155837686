//! The StatefulSet as a real cluster under a real API server.

use std::cell::RefCell;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::control_plane::{self, get, kubectl};
use crate::lab::admin::Admin;
use crate::lab::kubeadm::shipped;
use crate::lab::pki::{P256, Pki};
use crate::lab::process::{Process, run};
use crate::lab::{until, until_within, web};
use crate::node::{LIVENESS_BUDGET, Node, PATIENCE, ip};

const ALL: [&str; 3] = ["etcd-0", "etcd-1", "etcd-2"];

struct Site {
    /// Stands in for the cluster's DNS, from the same EndpointSlices.
    resolver: Process,
    hosts: RefCell<String>,
    node: Node,
}

struct Endpoint {
    pod: String,
    address: String,
    ready: bool,
}

impl Site {
    fn new() -> Self {
        crate::lab::alone();
        let node = control_plane::start();
        ip(&format!("route add 10.88.0.0/24 via {}", node.address()));
        node.write("hosts", "");
        let mut dnsmasq = Command::new("nsenter");
        dnsmasq.args([
            "--net",
            "--target",
            &node.init(),
            "dnsmasq",
            "--no-daemon",
            "--conf-file=/dev/null",
            "--no-resolv",
            "--no-hosts",
            "--address=/#/",
        ]);
        dnsmasq.arg(format!("--addn-hosts={}", node.path("hosts").display())).stderr(Stdio::null());
        let site = Self { resolver: Process::spawn(&mut dnsmasq), hosts: RefCell::default(), node };
        for pod in ALL {
            let path = format!("/var/lib/volumes/{pod}");
            site.node.run(&["install", "-d", "-o", "65532", &path]);
            let spec = json!({ "accessModes": ["ReadWriteOnce"], "capacity": { "storage": "8Gi" }, "hostPath": { "path": path } });
            let volume = json!({ "apiVersion": "v1", "kind": "PersistentVolume", "metadata": { "name": pod }, "spec": spec });
            site.node.write("volume.json", &volume.to_string());
            kubectl(&site.node, &["apply", "-f", site.node.path("volume.json").to_str().unwrap()]);
        }
        site
    }

    fn apply(&self, overlay: &str, sidecar_image: &str) {
        run(Command::new("cp").arg("-r").arg(shipped("statefulset")).arg(self.node.path("")));
        let timings = json!([
            { "op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "localhost/etcd:3.6.17" },
            { "op": "replace", "path": "/spec/template/spec/containers/0/livenessProbe/periodSeconds", "value": 1 },
        ]);
        let kustomization = json!({
            "resources": [format!("../statefulset/{overlay}")],
            "images": [{ "name": "localhost/etcd-vitals", "newName": sidecar_image }],
            "patches": [{ "target": { "kind": "StatefulSet" }, "patch": timings.to_string() }],
        });
        self.node.write("site/kustomization.yaml", &kustomization.to_string());
        kubectl(&self.node, &["apply", "-k", self.node.path("site").to_str().unwrap()]);
    }

    fn endpoints(&self, service: &str) -> Vec<Endpoint> {
        let slices =
            get(&self.node, &["endpointslices", &format!("-l=kubernetes.io/service-name={service}")]);
        let endpoints = slices["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|slice| slice["endpoints"].as_array())
            .flatten();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut endpoints: Vec<_> = endpoints
            .map(|e| Endpoint {
                pod: text(&e["targetRef"]["name"]),
                address: text(&e["addresses"][0]),
                ready: e["conditions"]["ready"] == true,
            })
            .collect();
        endpoints.sort_by_key(|endpoint| endpoint.pod.clone());
        endpoints
    }

    /// Waits until the two Services have just these ready endpoints, and returns the peers' addresses.
    #[track_caller]
    fn expect(&self, clients: &[&str], peers: &[&str]) -> Vec<String> {
        until_within(PATIENCE, || {
            std::thread::sleep(Duration::from_millis(300));
            let found = ["etcd", "etcd-peers"].map(|service| self.endpoints(service));
            assert!(found[1].iter().all(|peer| peer.ready), "the peer Service holds a member back");
            let hosts: String = found[1]
                .iter()
                .map(|peer| format!("{} {}.etcd-peers.default.svc.cluster.local\n", peer.address, peer.pod))
                .collect();
            if self.hosts.replace(hosts.clone()) != hosts {
                self.node.write("hosts", &hosts);
                self.resolver.signal(Signal::SIGHUP);
            }
            let ready = found
                .each_ref()
                .map(|all| all.iter().filter(|e| e.ready).map(|e| e.pod.as_str()).collect::<Vec<_>>());
            if ready != [clients, peers] {
                return Err(format!("{ready:?}\n{}", kubectl(&self.node, &["get", "pods"])));
            }
            Ok(found[1].iter().map(|peer| peer.address.clone()).collect())
        })
    }

    #[track_caller]
    fn assert_no_kills(&self) {
        assert_eq!(self.node.kills(), 0);
    }
}

fn admin(address: &str) -> Admin {
    Admin::connect(&format!("http://{address}:2379"), None)
}

#[test]
fn clients_get_only_members_that_can_serve_and_the_data_survives() {
    let site = Site::new();
    let node = &site.node;
    site.apply("base", "localhost/etcd-vitals");
    let addresses = site.expect(&ALL, &ALL);
    until(|| admin(&addresses[0]).put("precious"));

    // A cordoned node keeps a deleted pod away for as long as the test likes.
    kubectl(node, &["cordon", "n0"]);
    kubectl(node, &["delete", "pod/etcd-2"]);
    site.expect(&ALL[..2], &ALL[..2]).iter().for_each(|address| until(|| admin(address).read()));
    kubectl(node, &["delete", "pod/etcd-1"]);
    site.expect(&[], &ALL[..1]);
    assert!(admin(&addresses[0]).read().is_err());
    crate::lab::endure(LIVENESS_BUDGET * 2);
    kubectl(node, &["uncordon", "n0"]);
    site.expect(&ALL, &ALL);

    kubectl(node, &["cordon", "n0"]);
    kubectl(node, &["delete", "pods", "--all"]);
    site.expect(&[], &[]);
    kubectl(node, &["uncordon", "n0"]);
    for address in site.expect(&ALL, &ALL) {
        let reply = admin(&address).call(async |client| client.get("key", None).await).unwrap();
        assert_eq!(reply.kvs()[0].value(), b"precious");
    }

    site.apply("base", "localhost/missing");
    let halted = || {
        site.expect(&ALL[..2], &ALL);
        let pods = get(node, &["pods"]);
        let waits = pods["items"][2]["status"]["containerStatuses"][1]["state"]["waiting"]["reason"]
            == "ErrImageNeverPull";
        waits && get(node, &["statefulset/etcd"])["status"]["updatedReplicas"] == 1
    };
    until_within(PATIENCE, || halted().then_some(()).ok_or("the rollout has not reached a pod".into()));
    crate::lab::endure(LIVENESS_BUDGET * 3);
    assert!(halted());
    until(|| admin(&site.expect(&ALL[..2], &ALL)[2]).read());
    site.assert_no_kills();
}

#[test]
fn the_tls_overlay_comes_up_on_first_hand_evidence() {
    let site = Site::new();
    let pki = Pki::new(P256);
    let names = "DNS:etcd,DNS:*.etcd-peers.default.svc,DNS:*.etcd-peers.default.svc.cluster.local";
    pki.issue(
        "server",
        "ca",
        365,
        &format!("subjectAltName={names}\nextendedKeyUsage=serverAuth,clientAuth"),
    );
    for (secret, name) in [("etcd-tls", "server"), ("etcd-vitals-tls", "vitals")] {
        let files = [
            ("ca.crt", "ca.crt".into()),
            ("tls.crt", format!("{name}.crt")),
            ("tls.key", format!("{name}.key")),
        ];
        let [ca, cert, key] =
            files.map(|(key, file): (_, String)| format!("--from-file={key}={}", pki.path(&file)));
        kubectl(&site.node, &["create", "secret", "generic", secret, &ca, &cert, &key]);
    }
    site.apply("tls", "localhost/etcd-vitals");
    for address in site.expect(&ALL, &ALL) {
        let (_, page) = web::get(&format!("http://{address}:2385/metrics")).unwrap();
        assert_eq!(web::metric(&page, "etcd_vitals_second_hand"), Some(0.0));
    }
    site.assert_no_kills();
}
