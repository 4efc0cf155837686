//! `GET /`: one page with no script and nothing to fetch. The template escapes every value.

use axum::http::header;
use axum::response::{Html, IntoResponse};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::health::{Probe, State};
use crate::monitor::Report;
use crate::overview::{self, COLUMNS};

const STYLE: &str = "\
    :root{color-scheme:light dark;font:15px/1.5 system-ui,sans-serif}body{max-width:62rem;margin:1.5rem auto;padding:0 1rem}\
    h1,h2{margin:1.2rem 0 .3rem}h2{font-size:1.1rem}table{border-collapse:collapse;width:100%}div{overflow-x:auto}\
    td,th{text-align:left;vertical-align:top;padding:.2rem .8rem .2rem 0;border-bottom:1px solid #8884}time{white-space:nowrap}\
    b{padding:0 .4em;border-radius:.3em;color:#fff;background:#8a5a00}.good{background:#1a7035}.bad{background:#b3261e}";

fn badge(state: &str) -> Markup {
    let is = |states: &[State]| states.iter().any(|known| known.name() == state);
    html! { b.good[is(&[State::Serving])].bad[is(&[State::Down, State::Wedged, State::Corrupt])] { (state) } }
}

pub fn render(report: &Report) -> impl IntoResponse + use<> {
    let verdict = &report.verdict;
    let survey = verdict.cluster.as_ref().filter(|survey| !survey.members.is_empty());
    let own = survey.and_then(|survey| survey.members.iter().find(|seen| survey.is_local(seen)));
    let name = own.map_or("etcd".into(), |seen| seen.member.label());
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width";
            meta http-equiv="refresh" content="5";
            title { (name) ": " (verdict.state.name()) }
            style { (PreEscaped(STYLE)) }
            h1 { (name) " " (badge(verdict.state.name())) }
            p { (verdict.reason) }
            @for warning in &report.warnings { p { b { "warning" } " " (warning) } }
            h2 { "Checks" }
            table { @for probe in Probe::ALL { tr {
                th { "/" (probe.name()) }
                td { @if verdict.passes(probe) { b.good { "200" } } @else { b.bad { "503" } } }
                td { @for check in probe.checks() {
                    @match verdict.failure(*check) {
                        Some(failure) => b.bad title=(failure.reason) { (check.name()) " failed" },
                        None => (check.name()),
                    }
                    " \u{2002}"
                } }
            } } }
            h2 { "Members" }
            @if let Some(survey) = survey {
                div { table {
                    tr { @for column in COLUMNS { th { (column) } } }
                    @for row in overview::rows(survey) { tr {
                        @for (column, cell) in COLUMNS.iter().zip(&row) { td { @if *column == "state" { (badge(cell)) } @else { (cell) } } }
                    } }
                } }
                p { (overview::margin(survey)) " Each member's state is from one look from outside, " (verdict.cluster_age.as_secs()) " s ago." }
            } @else {
                p { "No member list has been seen lately." }
            }
            h2 { "Timeline" }
            table { @for change in report.transitions.iter().rev() { tr {
                td { time { (humantime::format_rfc3339_seconds(change.at)) } }
                td { (badge(change.to.name())) }
                td { (change.reason) }
            } } }
        }
    };
    (
        [(header::CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'")],
        Html(page.into_string()),
    )
}
