//! The flags as typed. They stay text here, so that all mistakes can be reported at once.

use clap::Args;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Connection to etcd")]
pub struct ConnectionFlags {
    /// The local member's client URL [default: from etcd's configuration, else http://127.0.0.1:2379]
    #[arg(long, value_name = "URL")]
    pub endpoint: Option<String>,
    /// One of etcd's --listen-metrics-urls [default: from etcd's configuration, else the endpoint]
    #[arg(long, value_name = "URL")]
    pub metrics_url: Option<String>,
    /// One of etcd's --listen-peer-urls [default: from etcd's configuration, else port 2380 if the endpoint is on 2379]
    #[arg(long, value_name = "URL")]
    pub peer_url: Option<String>,
    /// etcd's YAML file, pod manifest, variables file or systemd unit, to read the URLs from
    #[arg(long, value_name = "FILE")]
    pub etcd_config: Option<String>,
    /// The CA bundle that etcd's certificate is verified with
    #[arg(long, value_name = "FILE")]
    pub cacert: Option<String>,
    /// The client certificate
    #[arg(long, value_name = "FILE")]
    pub cert: Option<String>,
    /// The client certificate's key [default: in the file of --cert]
    #[arg(long, value_name = "FILE")]
    pub key: Option<String>,
    /// The name to expect in etcd's certificate [default: the URL's host]
    #[arg(long, value_name = "NAME")]
    pub tls_server_name: Option<String>,
    /// Do not verify etcd's certificate, as its --auto-tls requires
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub insecure_skip_tls_verify: Option<String>,
    /// The user to log in as when etcd asks for one
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// A file that holds the user's password
    #[arg(long, value_name = "FILE")]
    pub password_file: Option<String>,
}

#[derive(Args, Debug, Default)]
#[command(after_help = "Each flag is also a variable: --stall-timeout is ETCD_VITALS_STALL_TIMEOUT.")]
pub struct ServeFlags {
    /// Where to serve the probes [default: 127.0.0.1:2385]
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<String>,
    /// A second address, which serves only /metrics
    #[arg(long, value_name = "ADDRESS")]
    pub metrics_listen: Option<String>,
    /// First copy this program into the folder, for etcd's container to run as its probe
    #[arg(long, value_name = "FOLDER")]
    pub install: Option<String>,
    /// How often each source is sampled [default: 1s]
    #[arg(long, value_name = "DURATION")]
    pub interval: Option<String>,
    /// How long one sample may take [default: 3s]
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<String>,
    /// How long a member may be stalled before /livez fails [default: 60s]
    #[arg(long, value_name = "DURATION")]
    pub stall_timeout: Option<String>,
    /// How long it may load, or be busy without applying an entry, before /livez fails [default: 30m]
    #[arg(long, value_name = "DURATION")]
    pub busy_timeout: Option<String>,
    /// Every few seconds, put this key under a lease, renew the lease, and watch the put arrive
    #[arg(long, value_name = "KEY")]
    pub canary: Option<String>,
    /// text or json [default: text]
    #[arg(long, value_name = "FORMAT")]
    pub log_format: Option<String>,
    /// off, error, warn or info [default: info]
    #[arg(long, value_name = "LEVEL")]
    pub log_level: Option<String>,
    #[command(flatten)]
    pub connection: ConnectionFlags,
}

#[derive(Args, Clone, Debug, Default)]
pub struct ProbeFlags {
    /// The sidecar [default: http://127.0.0.1:2385]
    #[arg(long, value_name = "URL")]
    pub url: Option<String>,
    /// The longest that the probe takes; keep it below the kubelet's timeoutSeconds [default: 5s; 30s for safe-to-stop]
    #[arg(long, value_name = "DURATION")]
    pub deadline: Option<String>,
    /// Ask again every second until the answer is good, for this long
    #[arg(long, value_name = "DURATION")]
    pub wait: Option<String>,
    /// text or json [default: text]
    #[arg(long, short, value_name = "FORMAT")]
    pub output: Option<String>,
    #[command(flatten)]
    pub connection: ConnectionFlags,
}

#[derive(Args, Debug)]
#[command(mut_arg("endpoint", |arg| arg.help("Any members' client URLs, or a headless Service's name, comma-separated")))]
pub struct ClusterFlags {
    /// How long a member may take to answer [default: 3s]
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<String>,
    /// text or json [default: text]
    #[arg(long, short, value_name = "FORMAT")]
    pub output: Option<String>,
    #[command(flatten)]
    pub connection: ConnectionFlags,
}

#[derive(Args, Debug)]
pub struct DoctorFlags {
    /// Compare the hashes of all data too. Each member in turn reads its whole db, and may hold up its writes.
    #[arg(long)]
    pub deep: bool,
    /// The sidecar, for what only a history shows [default: http://127.0.0.1:2385]
    #[arg(long, value_name = "URL")]
    pub url: Option<String>,
    #[command(flatten)]
    pub cluster: ClusterFlags,
}
