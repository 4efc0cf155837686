//! The probe on a host can be older or newer than the sidecar.

use std::process::Command;

use crate::lab::free_port;
use crate::lab::member::{Member, tool};
use crate::lab::process::said;
use crate::lab::sidecar::{Sidecar, binary, serve, url_flags};

#[test]
#[ignore = "needs a build of the release: make test-pairings"]
fn a_probe_takes_the_verdict_of_another_releases_sidecar() {
    for (probe, sidecar) in [(tool("RELEASED_BIN"), binary()), (binary(), tool("RELEASED_BIN"))] {
        let member = Member::single(|_| ());
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = Command::new(sidecar);
        command.env_clear().args(serve().get_args()).args(url_flags(&member)).args(["--listen", &address]);
        let sidecar = Sidecar::start_at(&mut command, &address);
        let expect = |state: &str, codes: [i32; 4]| {
            sidecar.expect(state, "");
            for (question, code) in ["startupz", "livez", "readyz", "safe-to-stop"].into_iter().zip(codes) {
                let mut command = Command::new(&probe);
                let (found, text) = said(
                    command.env_clear().args(["probe", question, "--url", &address]).args(url_flags(&member)),
                );
                assert!(found == code && !text.contains("no sidecar"), "{state}: {found}: {text}");
            }
        };
        expect("serving", [0, 0, 0, 1]);
        member.freeze();
        expect("wedged", [1, 1, 1, 1]);
    }
}
