//! Certificates made on the spot by `openssl`, which alone makes all the odd forms that users have.

use std::process::Command;

use tempfile::TempDir;

use super::member::Member;
use super::process::run;

pub const P256: &str = "-algorithm EC -pkeyopt ec_paramgen_curve:P-256";
pub const AUTHORITY: &str = "basicConstraints=critical,CA:TRUE\nkeyUsage=keyCertSign";
pub const SERVER: &str = "subjectAltName=IP:127.0.0.1\nextendedKeyUsage=serverAuth,clientAuth";
pub const CLIENT: &str = "extendedKeyUsage=clientAuth";

pub struct Pki {
    folder: TempDir,
    algorithm: String,
}

impl Pki {
    /// With `ca`, and `server` and `vitals` signed by it, each a `.crt` and a `.key`.
    pub fn new(algorithm: &str) -> Self {
        let pki = Self {
            folder: tempfile::Builder::new().prefix("etcd-vitals-").tempdir().unwrap(),
            algorithm: algorithm.into(),
        };
        pki.issue("ca", "ca", 3650, AUTHORITY);
        pki.issue("server", "ca", 365, SERVER);
        pki.issue("vitals", "ca", 365, CLIENT);
        pki
    }

    pub fn openssl(&self, args: &str) -> String {
        run(Command::new("openssl").args(args.split_whitespace()).current_dir(self.folder.path()))
    }

    /// `name` is also the common name. It is self-signed if it is its own issuer.
    pub fn issue(&self, name: &str, issuer: &str, days: u32, extensions: &str) {
        self.write("extensions", extensions);
        self.openssl(&format!("genpkey {} -out {name}.key", self.algorithm));
        self.openssl(&format!("req -new -key {name}.key -subj /CN={name} -out {name}.csr"));
        let signer = if name == issuer {
            format!("-signkey {name}.key")
        } else {
            format!("-CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial")
        };
        let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
        self.openssl(&format!("x509 -req -in {name}.csr {signer} -days {days} {extensions} -out {name}.crt"));
    }

    /// Signs the same key anew, valid from the start of one year to the start of another.
    pub fn issue_for_years(&self, name: &str, [from, to]: [u32; 2], extensions: &str) {
        self.write("extensions", extensions);
        self.write("index", "");
        self.write(
            "ca.cnf",
            "[ca]\ndefault_ca=c\n[c]\ndatabase=index\nserial=serial\npolicy=p\n[p]\ncommonName=supplied\n",
        );
        self.openssl(&format!(
            "ca -batch -notext -config ca.cnf -outdir . -md sha256 -rand_serial -cert ca.crt -keyfile ca.key \
             -in {name}.csr -extfile extensions -startdate {from}0101000000Z -enddate {to}0101000000Z -out new.crt"
        ));
        std::fs::rename(self.path("new.crt"), self.path(&format!("{name}.crt"))).unwrap();
    }

    /// Replaces a client's certificate with one that has run out.
    pub fn expire(&self, name: &str) {
        self.issue(name, "ca", 0, CLIENT);
        let expiry = self.expiry(name);
        super::until_true("it is still valid", || {
            std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() > expiry + 1.0
        });
    }

    pub fn path(&self, file: &str) -> String {
        self.folder.path().join(file).to_str().unwrap().into()
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, text: impl AsRef<[u8]>) {
        std::fs::write(self.path(file), text).unwrap();
    }

    pub fn join(&self, file: &str, parts: &[&str]) {
        self.write(file, parts.iter().map(|part| self.read(part)).collect::<String>());
    }

    /// In seconds since the epoch, by openssl's reading.
    pub fn expiry(&self, name: &str) -> f64 {
        let date = self.openssl(&format!("x509 -noout -enddate -in {name}.crt"));
        run(Command::new("date").args(["+%s", "-d", date.trim().trim_start_matches("notAfter=")]))
            .trim()
            .parse()
            .unwrap()
    }

    /// Mutual TLS on the client port, or with the prefix `peer-` on the peer port.
    pub fn secure_listener(&self, member: &mut Member, prefix: &str) {
        for (flag, file) in
            [("cert-file", "server.crt"), ("key-file", "server.key"), ("trusted-ca-file", "ca.crt")]
        {
            member.flag(format!("--{prefix}{flag}={}", self.path(file)));
        }
        member.flag(format!("--{prefix}client-cert-auth=true"));
    }

    pub fn secure(&self, member: &mut Member) {
        self.secure_listener(member.use_tls(), "");
    }

    /// For etcdctl and for the sidecar alike.
    pub fn flags(&self, name: &str) -> Vec<String> {
        [("cacert", "ca.crt".into()), ("cert", format!("{name}.crt")), ("key", format!("{name}.key"))]
            .map(|(flag, file): (_, String)| format!("--{flag}={}", self.path(&file)))
            .into()
    }
}
