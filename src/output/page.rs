//! `GET /`: one page with no script and nothing to fetch. The template escapes every value.

use axum::http::header;
use axum::response::{Html, IntoResponse};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::members::{COLUMNS, Table, margin};
use crate::health::{Probe, State};
use crate::report::Report;

const STYLE: &str = "\
    :root{color-scheme:light dark;font:15px/1.5 system-ui,sans-serif}body{max-width:62rem;margin:1.5rem auto;padding:0 1rem}\
    h1,h2{margin:1.2rem 0 .3rem}h2{font-size:1.1rem}table{border-collapse:collapse;width:100%}div{overflow-x:auto}\
    td,th{text-align:left;vertical-align:top;padding:.2rem .8rem .2rem 0;border-bottom:1px solid #8884}time{white-space:nowrap}\
    b{padding:0 .4em;border-radius:.3em;color:#fff;background:#8a5a00}.good{background:#1a7035}.bad{background:#b3261e}";

fn badge(state: State) -> Markup {
    let is_bad = matches!(state, State::Down | State::Wedged | State::Corrupt);
    html! { b.good[state == State::Serving].bad[is_bad] { (state.name()) } }
}

pub fn render(report: &Report) -> impl IntoResponse + use<> {
    let verdict = &report.verdict;
    let cluster = report.cluster.as_ref().filter(|(cluster, _)| !cluster.members.is_empty());
    let own = cluster.and_then(|(cluster, _)| cluster.members.iter().find(|view| cluster.is_local(view)));
    let name = own.map_or("etcd".into(), |view| view.member.label());
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width";
            meta http-equiv="refresh" content="5";
            title { (name) ": " (verdict.state().name()) }
            style { (PreEscaped(STYLE)) }
            h1 { (name) " " (badge(verdict.state())) }
            p { (verdict.health.reason) }
            @for warning in &report.warnings { p { b { "warning" } " " (warning) } }
            @if !report.findings.is_empty() { h2 { "Findings" } }
            @for (finding, _) in &report.findings {
                p { b { (finding.problem.name()) } " " (finding.cause) }
                ol { @for step in &finding.steps { li { (step.text) @if let Some(command) = &step.command { div { code { (command) } } } } } }
            }
            h2 { "Checks" }
            table { @for probe in Probe::ALL { tr {
                th { "/" (probe.name()) }
                td { @if verdict.passes(probe) { b.good { "200" } } @else { b.bad { "503" } } }
                td { @for check in probe.checks() {
                    @match verdict.health.checks.failure(*check) {
                        Some(failure) => b.bad title=(failure) { (check.name()) " failed" },
                        None => (check.name()),
                    }
                    " \u{2002}"
                } }
            } } }
            h2 { "Members" }
            @if let Some((cluster, age)) = cluster {
                div { table {
                    tr { @for column in COLUMNS { th { (column) } } }
                    @for row in Table::new(cluster, None).by_name() { tr {
                        @for (column, cell) in COLUMNS.iter().zip(row.cells()) { td { @if *column == "state" { (badge(row.state)) } @else { (cell) } } }
                    } }
                } }
                p { (margin(cluster)) " The other members were sampled " (age.as_secs()) " s ago." }
            } @else {
                p { "No member list has been seen lately." }
            }
            h2 { "Timeline" }
            table { @for change in report.transitions.iter().rev() { tr {
                td { time { (humantime::format_rfc3339_seconds(change.at)) } }
                td { (badge(change.reason.state())) }
                td { (change.reason) }
            } } }
        }
    };
    (
        [(header::CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'")],
        Html(page.into_string()),
    )
}
