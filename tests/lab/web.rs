//! A blocking HTTP client.

use std::time::Duration;

pub fn agent(timeout: Duration) -> ureq::Agent {
    ureq::Agent::config_builder()
        .input_buffer_size(16 << 10)
        .output_buffer_size(4 << 10)
        .max_response_header_size(8 << 10)
        .http_status_as_error(false)
        .proxy(None)
        .timeout_global(Some(timeout))
        .build()
        .into()
}

pub fn get_within(url: &str, timeout: Duration) -> Result<(u16, String), String> {
    let mut response = agent(timeout).get(url).call().map_err(|error| format!("{url}: {error}"))?;
    Ok((response.status().as_u16(), response.body_mut().read_to_string().map_err(|error| error.to_string())?))
}

pub fn get(url: &str) -> Result<(u16, String), String> {
    get_within(url, Duration::from_secs(10))
}

/// The sum of the series on a metrics page that start with `prefix`.
pub fn metric(page: &str, prefix: &str) -> Option<f64> {
    let values =
        page.lines().filter(|line| line.starts_with(prefix)).map(|line| line.rsplit(' ').next().unwrap());
    values.map(|value| value.parse::<f64>().unwrap()).reduce(|a, b| a + b)
}
