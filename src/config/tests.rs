use clap::Parser;
use tempfile::NamedTempFile;

use super::*;

const FILE: &str = include_str!("../../tests/fixtures/etcd.yml");
const POD: &str = include_str!("../../tests/fixtures/static-pod.yaml");
const FILE_URLS: &str = "http://127.0.0.1:12379 http://127.0.0.1:12381 http://127.0.0.1:12380";
const POD_URLS: &str = "https://127.0.0.1:2379 http://127.0.0.1:2381 https://192.0.2.7:2380";

#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    flags: ServeFlags,
}

/// `line` is as in a shell: variables and flags.
fn resolve(line: &str) -> Result<Serve, Mistakes> {
    let (flags, env): (Vec<_>, Vec<_>) =
        shlex::split(line).unwrap().into_iter().partition(|word| word.starts_with("--"));
    let env =
        env.iter().map(|pair| pair.split_once('=').unwrap()).map(|(name, value)| (name.into(), value.into()));
    Serve::resolve(&Cli::parse_from(["serve".into()].into_iter().chain(flags)).flags, &env.collect())
}

/// The client, separate metrics and peer URLs, or the mistakes.
fn urls(line: &str) -> String {
    resolve(line).map_or_else(
        |mistakes| mistakes.to_string(),
        |Serve { policy, .. }| {
            [policy.client_address, policy.metrics_address, policy.peer_address]
                .map(|url| url.unwrap_or("-".into()))
                .join(" ")
        },
    )
}

fn urls_from(config: impl AsRef<[u8]>, line: &str) -> String {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    let path = file.path().to_str().unwrap();
    urls(&format!("--etcd-config={path} {}", line.replace("FILE", path))).replace(path, "FILE")
}

fn ignored(line: &str) -> String {
    resolve(line).unwrap().ignored.join("\n")
}

fn pod(container: &str) -> String {
    format!(
        "kind: Pod\nspec:\n  containers:\n  - {{name: other, args: [--endpoint=x]}}\n  - {{name: etcd, {container}}}"
    )
}

#[test]
fn the_defaults_are_etcds() {
    assert_eq!(urls(""), "http://127.0.0.1:2379 - http://127.0.0.1:2380");
    assert_eq!(urls("--endpoint=http://etcd:4001"), "http://etcd:4001 - -");
    assert_eq!(urls("--metrics-url=http://localhost:2379"), urls(""));
    assert_eq!(urls("--insecure-skip-tls-verify"), "https://127.0.0.1:2379 - https://127.0.0.1:2380");
}

#[test]
fn urls_are_read_as_they_are_typed() {
    for (typed, meant) in [
        ("http://10.0.0.1:1, http://127.0.0.1:2,", "http://127.0.0.1:2"),
        ("http://$(POD_IP):1,http://localhost:2", "http://localhost:2"),
        ("unix:///run/e.sock,http://10.0.0.1:1", "http://10.0.0.1:1"),
        ("http://0.0.0.0:1", "http://127.0.0.1:1"),
        ("http://[::]:1", "http://[::1]:1"),
        ("https://[FD00::7]:1/", "https://[fd00::7]:1"),
        (" HTTPS://Etcd-0.Svc:1// ", "https://etcd-0.svc:1"),
        ("localhost:1", "http://localhost:1"),
        (":1", "http://127.0.0.1:1"),
        ("UNIXS:///run/E.sock", "unixs:///run/E.sock"),
        ("unix://localhost:1", "unix://localhost:1"),
    ] {
        assert_eq!(urls(&format!("ETCD_LISTEN_CLIENT_URLS='{typed}'")), format!("{meant} - -"));
    }
}

#[test]
fn flags_beat_our_variables_which_beat_etcds() {
    let etcds = "ETCD_LISTEN_CLIENT_URLS=a:1 ETCD_LISTEN_METRICS_URLS=a:2 ETCD_LISTEN_PEER_URLS=a:3";
    assert_eq!(urls(etcds), "http://a:1 http://a:2 http://a:3");
    let line = format!(
        "{etcds} ETCD_VITALS_ENDPOINT=b:1 ETCD_VITALS_PEER_URL=b:3 ETCD_VITALS_METRICS_URL= --endpoint=c:1"
    );
    assert_eq!(urls(&line), "http://c:1 http://a:2 http://b:3");
    let settings = resolve(&line).unwrap().settings;
    let origin = |name| &settings.iter().find(|setting| setting.name == name).unwrap().origin;
    assert_eq!(
        ["endpoint", "metrics-url", "peer-url", "timeout"].map(origin),
        ["--endpoint", "ETCD_LISTEN_METRICS_URLS", "ETCD_VITALS_PEER_URL", "default"]
    );
    assert_eq!(urls_from(FILE, etcds), FILE_URLS);
}

#[test]
fn variables_that_kubernetes_injects_are_ignored() {
    let injected = "ETCD_PORT=tcp://10.0.0.1:2379 ETCD_SERVICE_HOST=10.0.0.1 ETCD_VITALS_PORT=tcp://10.0.0.2:2385 \
                    ETCD_VITALS_SERVICE_PORT=2385 ETCD_LISTEN_CLIENT_URLS_PORT=tcp://10.0.0.3:1";
    assert_eq!(urls(injected), urls(""));
    assert_eq!(ignored(&format!("{injected} ETCD_VITALS_METRICS_PORT_2386_TCP_PROTO=tcp")), "");
}

#[test]
fn what_has_no_effect_is_warned_of_without_its_value() {
    for (line, warning) in [
        (
            "ETCD_VITALS_BUSY_TIMOUT=2h",
            "ETCD_VITALS_BUSY_TIMOUT is no setting, and is ignored; did you mean ETCD_VITALS_BUSY_TIMEOUT?",
        ),
        (
            "ETCD_VITALS_PASSWORD=hunter2",
            "ETCD_VITALS_PASSWORD is no setting, and is ignored; did you mean ETCD_VITALS_PASSWORD_FILE?",
        ),
        (
            "ETCD_VITALS_QUOTA=1",
            "ETCD_VITALS_QUOTA is no setting, and is ignored; see `etcd-vitals serve --help`",
        ),
        (
            "--endpoint=localhost:2379,localhost:22379",
            "--endpoint names several ports, and only http://localhost:2379 is watched; give only this member's URL",
        ),
        ("--endpoint=10.0.0.1:2379,localhost:2379", ""),
        ("ETCD_LISTEN_CLIENT_URLS=localhost:2379,localhost:4001", ""),
        ("ETCD_VITALS_QUOTA= ETCD_VITALS_PEER_URL=a:1 ETCD_VITALS_DEADLINE=5s ETCD_VITALS_OUTPUT=json", ""),
    ] {
        assert_eq!(ignored(line), warning);
    }
}

#[test]
fn a_second_client_listener_is_not_a_metrics_listener() {
    let serve = resolve("ETCD_LISTEN_CLIENT_HTTP_URLS=http://0.0.0.0:2390").unwrap();
    assert_eq!(serve.connection.metrics_or_endpoint().to_string(), "http://127.0.0.1:2390");
    assert_eq!(serve.connection.separate_metrics(), None);
    assert_eq!(
        urls("ETCD_LISTEN_CLIENT_URLS=localhost:1,localhost:2 --metrics-url=localhost:2"),
        "http://localhost:1 - -"
    );
}

#[test]
fn files_are_read_however_they_were_saved() {
    for (text, expected) in [(FILE, FILE_URLS), (POD, POD_URLS)] {
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            text.into(),
            format!("\u{feff}{text}"),
            text.replace('\n', "\r\n"),
            format!("---\n{text}\nnew-key: [1]\n---\n"),
        ];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(urls_from(bytes, ""), expected);
        }
    }
    assert_eq!(urls_from("name: a\nlisten-client-urls:\nlisten-peer-urls: ''", ""), urls(""));
    assert_eq!(urls_from("listen-client-urls: [http://a:1, 'http://[::]:2']", ""), "http://[::1]:2 - -");
}

#[test]
fn etcd_is_followed_to_its_config_file() {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, FILE).unwrap();
    let path = file.path().display();
    assert_eq!(urls(&format!("ETCD_CONFIG_FILE={path} ETCD_LISTEN_CLIENT_URLS=a:1")), FILE_URLS);
    assert_eq!(urls_from(pod(&format!("args: [--config-file, '{path}']")), ""), FILE_URLS);
}

#[test]
fn a_pods_flags_are_found_wherever_they_stand() {
    for container in [
        "command: [etcd, --debug, --listen-client-urls, 'http://a:1']",
        "command: [etcd, '--listen-client-urls=http://old:1'], args: ['-listen-client-urls=http://a:1']",
        "args: ['--listen-client-urls http://a:1']",
        "command: [sh, -c, 'exec etcd --name x --listen-client-urls=\"http://${HOST}:1\"']",
        "args: ['--listen-client-urls=http://$(H):$(P)'], env: [{name: H, value: a}, {name: P, value: 1}]",
        "env: [{name: HOST, valueFrom: {fieldRef: {}}}, {name: ETCD_LISTEN_CLIENT_URLS, value: 'http://$(HOST):1'}]",
    ] {
        assert_eq!(urls_from(pod(container), "HOST=a"), "http://a:1 - -", "{container}");
    }
}

#[test]
fn variables_from_outside_the_pods_env_never_give_the_default_ports() {
    let (from_map, urls) = (pod("envFrom: [{configMapRef: {name: etcd}}]"), "http://127.0.0.1:1234 - -");
    assert!(urls_from(&from_map, "").contains("the variable ETCD_LISTEN_CLIENT_URLS is not set"));
    assert_eq!(urls_from(&from_map, "ETCD_LISTEN_CLIENT_URLS=http://0.0.0.0:1234"), urls);
    assert_eq!(urls_from(&from_map, "--endpoint=127.0.0.1:1234"), urls);
    let script = "command: [sh, -c, 'export ETCD_LISTEN_CLIENT_URLS=http://0.0.0.0:1234; exec etcd']";
    assert_eq!(urls_from(pod(script), ""), urls);
}

#[test]
fn variables_files_and_units_are_read_as_they_are_written() {
    for text in [
        "#[Member]\n[member]\n; old\n#ETCD_LISTEN_CLIENT_URLS=old:1\nETCD_LISTEN_CLIENT_URLS=\"http://a:1\" # new",
        "export H='a'\n  export ETCD_LISTEN_CLIENT_URLS=http://$H:1\nrubbish",
        "ETCD_LISTEN_CLIENT_URLS = http://a:1 \r\n",
        "ETCD_LISTEN_CLIENT_URLS=\"http://a:1,\\\nhttp://b:2\"",
        "DAEMON_ARGS=--debug --listen-client-urls http://a:1",
        "ETCD_LISTEN_CLIENT_URLS=old:1\nETCD_OPTS=\"--name a\n  --listen-client-urls=http://a:1\"",
        "[Unit]\nDescription=it's etcd\n[Service]\nExecStart=-/bin/etcd \\\n# old\n  --listen-client-urls http://a:1\n",
        "[Service]\nExecStart=/bin/old\nExecStart=\nExecStart=/bin/etcd --listen-client-urls=http://a:1 \\",
        "[Service]\nEnvironment=A=1 \"ARGS=--name=%H --listen-client-urls=http://a:1\"\nExecStart=/bin/etcd $ARGS",
        "[Service]\nEnvironment=U=http://a:1\nExecStart=/bin/sh -c \"P=$(nproc) etcd --listen-client-urls=\\\"${U}\\\"\"",
    ] {
        assert_eq!(urls_from(text, ""), "http://a:1 - -", "{text}");
    }
    assert_eq!(urls("'DAEMON_ARGS=--listen-client-urls http://a:1'"), "http://a:1 - -");
}

#[test]
fn a_unit_is_read_with_its_files_and_its_drop_ins() {
    let folder = tempfile::tempdir().unwrap();
    let (path, unit) = (folder.path().display(), "etcd.service");
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let read = || urls(&format!("--etcd-config={path}/{unit}"));
    let text =
        format!("[Service]\nEnvironmentFile=-{path}/%p\nEnvironment=ETCD_NAME=unit-test\nExecStart=etcd");
    write(unit, &text);
    assert!(read().contains(&format!("since its EnvironmentFile {path}/etcd is not here")), "{}", read());
    write("etcd", "ETCD_LISTEN_CLIENT_URLS=http://a:1");
    assert_eq!(read(), "http://a:1 - -");
    std::fs::create_dir(folder.path().join("etcd.service.d")).unwrap();
    write("etcd.service.d/2.conf", "[Service]\nExecStart=\nExecStart=etcd --listen-peer-urls=http://b:2");
    write("etcd.service.d/1.conf", "[Service]\nExecStart=\nExecStart=etcd --listen-peer-urls=http://old:2");
    assert_eq!(read(), "http://a:1 - http://b:2");
    write("etcd.service.d/3.conf", &format!("[Service]\nEnvironmentFile={path}/gone"));
    assert!(
        read().starts_with(&format!("the EnvironmentFile of {path}/{unit}: {path}/gone: cannot read it"))
    );
}

#[test]
fn what_a_script_hides_is_never_replaced_by_the_default() {
    for (command, cause) in [
        ("[/scripts/start.sh]", "it runs /scripts/start.sh"),
        ("[sh, -c, '. /conf/env; exec etcd']", "its script reads /conf/env;"),
        ("[sh, -c, 'exec etcd $FLAGS']", "$FLAGS may hold flags, and is not set here"),
    ] {
        let config = pod(&format!("command: {command}, env: [{{name: ETCD_NAME, value: unit-test}}]"));
        let message = urls_from(&config, "");
        assert!(message.contains(&format!("since {cause}, and no single running etcd")), "{message}");
        assert_eq!(urls_from(&config, "--endpoint=a:1"), "http://a:1 - -");
    }
}

#[test]
fn a_listener_that_we_can_do_without_is_left_out_with_a_warning() {
    let line = "ETCD_NAME=unit-test 'ETCD_LISTEN_PEER_URLS=http://${IP}:2380' 'ETCD_LISTEN_METRICS_URLS=http://$IP:1'";
    assert_eq!(urls(line), "http://127.0.0.1:2379 - -");
    let warnings = ignored(line);
    assert!(
        ["--peer-url is used", "--metrics-url is used", "IP is not set"]
            .iter()
            .all(|it| warnings.contains(it))
    );
}

#[test]
fn text_that_looks_like_a_number_is_read() {
    for token in [
        "4e812345",
        "1e999",
        ".inf",
        ".nan",
        "0x1ffffffffffffffffff",
        "123456789012345678901234567890",
        "0899",
    ] {
        let config = format!("initial-cluster-token: {token}\nlisten-client-urls: http://a:1");
        assert_eq!(urls_from(config, ""), "http://a:1 - -", "{token}");
    }
}

#[test]
fn on_the_host_the_data_folder_is_where_its_volume_is() {
    let file = NamedTempFile::new().unwrap();
    let mounts = "[{name: all, mountPath: /var}, {name: data, mountPath: /var/lib/etcd/, subPath: a}]";
    let volumes = "[{name: all, hostPath: {path: /other}}, {name: data, hostPath: {path: /restored}}]";
    let container = format!("args: [--data-dir=/var/lib/etcd, --wal-dir=/var/wal], volumeMounts: {mounts}");
    std::fs::write(&file, format!("{}\n  volumes: {volumes}", pod(&container))).unwrap();
    let identity = resolve(&format!("--etcd-config={}", file.path().display())).unwrap().connection.identity;
    assert_eq!([identity.data_dir.unwrap(), identity.wal_dir.unwrap()], ["/restored/a", "/other/wal"]);
}

#[test]
fn a_secret_given_in_place_of_its_path_is_not_shown() {
    for line in [
        "'ETCDCTL_CERT=-----BEGIN EC PRIVATE KEY----- hunter2'",
        "ETCD_VITALS_CERT=LS0tLS1CRUdJTiBFhunter2",
        "--user=root --password-file=hunter2",
    ] {
        let message = urls(line);
        assert!(message.contains("not shown") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn etcdctls_variables_name_the_tls_files_unless_ours_do() {
    let line = "ETCDCTL_CACERT=Cargo.toml ETCDCTL_CERT=Makefile ETCDCTL_KEY=LICENSE";
    let files = |line: &str| {
        let TlsSettings { cacert, identity, .. } = resolve(line).unwrap().connection.tls;
        let (cert, key) = identity.unwrap();
        [cacert.unwrap(), cert, key].map(|file| file.shown())
    };
    assert_eq!(files(line), ["Cargo.toml", "Makefile", "LICENSE"]);
    assert_eq!(files(&format!("{line} --cert=Cargo.lock")), ["Cargo.toml", "Cargo.lock", "Cargo.lock"]);
}

#[test]
fn each_bad_flag_has_its_message() {
    let example = "write it like http://127.0.0.1:2379 or http://[::1]:2379";
    for (line, message) in [
        ("--endpoint=http://etcd", &*format!("--endpoint \"http://etcd\": the port is missing; {example}")),
        (
            "--peer-url=a:99999",
            &format!("--peer-url \"a:99999\": the port is not from 1 to 65535; {example}"),
        ),
        ("--endpoint=::1:2379", &format!("--endpoint \"::1:2379\": not a host name or address; {example}")),
        (
            "--metrics-url=a:1/metrics",
            "--metrics-url \"a:1/metrics\": a URL cannot have a path here; end it after the port",
        ),
        (
            "--endpoint=http://u:secret@a:1",
            "--endpoint \"...@a:1\": a URL cannot hold credentials; use --user and --password-file",
        ),
        ("--endpoint=a:1,b:1", "--endpoint \"a:1,b:1\": this names several hosts; give the one local member"),
        (
            "--user=root:secret",
            "--user takes only a name, since arguments are public; put the password in --password-file",
        ),
        ("--user=root", "--user has no password to go with it; add --password-file"),
        ("--password-file=x", "--password-file has no user to go with it; add --user"),
        ("--key=x", "--key has no certificate to go with it; add --cert"),
        ("--cacert=/", "--cacert /: it is not a regular file; name the file itself"),
        (
            "--tls-server-name=a:1",
            "--tls-server-name \"a:1\": not a DNS name or an IP address; give it without scheme and port",
        ),
        (
            "--busy-timeout=30s",
            "--busy-timeout (30s) is shorter than --stall-timeout (1m); raise the first or lower the second",
        ),
        (
            "--listen=2385",
            "--listen \"2385\": not an address to listen on; write it like 127.0.0.1:2385 or [::]:2385",
        ),
        (
            "ETCD_VITALS_INTERVAL=5 --log-format=xml",
            "ETCD_VITALS_INTERVAL \"5\": not a duration; write it with a unit, like 500ms, 3s or 30m\n\
             --log-format \"xml\": not a log format; use text or json",
        ),
    ] {
        assert_eq!(urls(line), message);
    }
}

#[test]
fn each_bad_file_has_its_message() {
    let doubling: String =
        (1..40).map(|n| format!("{{name: V{n}, value: '$(V{0})$(V{0})'}},", n - 1)).collect();
    for (config, message) in [
        ("#".repeat((1 << 20) + 1), "it is larger than 1 MiB; check that it is the right file"),
        (
            String::new(),
            "it is not etcd's YAML configuration, pod manifest, variables file or unit; name one of those",
        ),
        (
            "services: {etcd: {}}".into(),
            "it has none of etcd's keys, such as listen-client-urls; name etcd's own file",
        ),
        ("kind: Service".into(), "no container in it runs etcd; name etcd's own manifest"),
        ("PATH=/bin".into(), "it has none of etcd's keys, such as listen-client-urls; name etcd's own file"),
        ("ETCD_NAME=\"a\nETCD_DEBUG=1".into(), "a quote in the value of ETCD_NAME is not closed; close it"),
        ("[Service]\nExecStart=etcd 'a".into(), "a quote in it is not closed; close it"),
        (
            (1..40).map(|n| format!("V{n}=x$V{0}$V{0}\n", n - 1)).collect(),
            "its variables expand without bound; correct the file",
        ),
        (format!("{POD}---\n{POD}"), "several containers run etcd; name the URLs by flag instead"),
        (
            pod(&format!("env: [{{name: V0, value: x}}, {doubling}]")),
            "its variables expand without bound; correct the file",
        ),
    ] {
        assert_eq!(urls_from(config, ""), format!("--etcd-config FILE: {message}"));
    }
    let unset = pod("args: [--name=unit-test, '--listen-client-urls=http://$(POD_IP):2379']");
    assert_eq!(
        urls_from(&unset, ""),
        "listen-client-urls in FILE \"http://$(POD_IP):2379\": the variable POD_IP is not set; give it to etcd-vitals too, or name the URL by flag"
    );
    assert_eq!(urls_from(&unset, "--endpoint=a:1"), "http://a:1 - -");
}

#[test]
fn yaml_that_expands_without_bound_is_refused() {
    let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(500_000), "*a,".repeat(5000));
    for bomb in [format!("a0: &a0 [x]\n{laughs}"), wide, format!("a: {}", "[".repeat(100_000))] {
        let message = urls_from(format!("name: etcd\n{bomb}"), "");
        assert!(message.starts_with("--etcd-config FILE: cannot read its YAML: "), "{message}");
    }
}
