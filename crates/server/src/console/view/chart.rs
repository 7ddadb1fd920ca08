//! Verdicts over time, as stacked bars.

use assent_protocol::{Verdict, Word};
use assent_store::Counts;
use maud::{Markup, html};

use super::explanation::verdict_style;
use super::text::number;

/// How many bars have their label below them.
const LABELS: usize = 6;

pub struct Bar {
    pub label: String,
    pub verdicts: Counts<Verdict>,
}

pub fn chart(bars: &[Bar]) -> Markup {
    let top = round_up(bars.iter().map(|bar| bar.verdicts.total()).max().unwrap_or_default());
    let (width, percent) = (100.0 / bars.len() as f64, |share: f64| format!("{share:.2}%"));
    let height = |count: u64| 100.0 * count as f64 / top as f64;
    html! {
        .chart aria-hidden="true" {
            .scale { @for mark in [top, top / 2, 0] { span { (number(mark)) } } }
            svg {
                @for y in ["0", "50%", "100%"] { line x1="0" x2="100%" y1=(y) y2=(y) {} }
                @for (place, bar) in bars.iter().enumerate() {
                    @let x = place as f64 * width;
                    g {
                        title { (describe(bar)) }
                        rect.column x=(percent(x)) width=(percent(width)) height="100%" {}
                        @for verdict in Verdict::ALL {
                            @let stacked = Verdict::ALL.iter().filter(|lower| *lower <= verdict);
                            @let reach = height(stacked.map(|one| bar.verdicts.of(one)).sum());
                            rect.(verdict_style(*verdict).1) x=(percent(x + 0.16 * width)) width=(percent(0.68 * width))
                                y=(percent(100.0 - reach)) height=(percent(height(bar.verdicts.of(verdict)))) {}
                        }
                    }
                    @if place % bars.len().div_ceil(LABELS) == 1 {
                        text x=(percent(x + width / 2.0)) y="100%" dy="20" {
                            (bar.label.split(',').next().unwrap_or_default())
                        }
                    }
                }
            }
        }
        ul.unseen aria-label="Verdicts over time" {
            @for bar in bars.iter().filter(|bar| bar.verdicts.total() > 0) { li { (describe(bar)) } }
        }
    }
}

fn describe(Bar { label, verdicts }: &Bar) -> String {
    let part =
        |verdict: &Verdict| format!("{} {}", number(verdicts.of(verdict)), verdict_style(*verdict).0.to_lowercase());
    format!("{label} UTC: {}", Verdict::ALL.iter().map(part).collect::<Vec<_>>().join(", "))
}

/// To a round number whose half is whole.
fn round_up(most: u64) -> u64 {
    let step = 10_u64.pow(most.max(1).ilog10());
    let step = if most / step < 4 { step / 2 } else { step }.max(1);
    most.max(1).next_multiple_of(step).next_multiple_of(2)
}
