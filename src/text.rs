//! Makes foreign text safe to show.

use std::collections::BTreeMap;

/// Long enough for any message of etcd's, short enough that a hostile one cannot bloat a reply.
const MAX_CHARS: usize = 300;

/// Bounded, and [`printable`].
pub fn one_line(text: &str) -> String {
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}

/// One line with no control characters, so it cannot forge a log line or a check's result.
pub fn printable(text: &str) -> String {
    let mut line = String::new();
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    line
}

/// One word of a command that people will paste into a shell.
pub fn shell_word(text: &str) -> String {
    // shlex would quote every `=` and `,`, and so nearly every word.
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_=,.:/".contains(c)) {
        return text.into();
    }
    shlex::try_quote(&text.replace('\0', "")).unwrap_or_default().into_owned()
}

pub fn bytes(count: u64) -> String {
    match count as f64 / f64::from(1 << 20) {
        mebibytes if mebibytes < 1024.0 => format!("{mebibytes:.1} MiB"),
        mebibytes => format!("{:.1} GiB", mebibytes / 1024.0),
    }
}

pub fn roughly(duration: std::time::Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} minutes", seconds / 60),
        seconds @ ..172_800 => format!("{} hours", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// The innermost cause: the layers around it only say that a connection failed.
pub fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    one_line(&error.to_string())
}

/// etcd's settings by flag name, as it takes them from its variables and then from its command line.
pub fn etcd_flags(
    variables: impl IntoIterator<Item = (String, String)>,
    words: &[String],
) -> BTreeMap<String, String> {
    let as_flag = |(name, value): (String, String)| {
        Some((name.strip_prefix("ETCD_")?.to_ascii_lowercase().replace('_', "-"), value))
    };
    let mut flags: BTreeMap<_, _> =
        variables.into_iter().filter(|(_, value)| !value.is_empty()).filter_map(as_flag).collect();
    let mut words = words.iter().peekable();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix('-').map(|flag| flag.trim_start_matches('-')) else { continue };
        let (name, value) = match flag.split_once('=') {
            Some(pair) => pair,
            None => (flag, words.next_if(|next| !next.starts_with('-')).map_or("true", String::as_str)),
        };
        flags.insert(name.into(), value.into());
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(one_line("a\n[+]b ok\x1b[0m\u{202e}é"), "a\\n[+]b ok\\u{1b}[0m\\u{202e}é");
    }

    #[test]
    fn long_text_is_cut() {
        assert_eq!(one_line(&"é".repeat(1000)), "é".repeat(300) + "...");
    }
}
