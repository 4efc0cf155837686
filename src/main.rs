fn main() -> std::process::ExitCode {
    etcd_vitals::run(std::env::args_os(), std::env::vars_os())
}
