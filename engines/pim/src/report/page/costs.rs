//! What the page says of area, power and each layer.

use std::collections::BTreeMap;

use kiln_report::figures::{area, duration, energy, percent, power, rate, short, three_digits};
use kiln_report::{Tone, card, meter};
use maud::{Markup, html};

use crate::report::{Costs, LayerRow};

/// The rest of a larger network is in the CSV alone.
const LAYERS_SHOWN: usize = 1000;
const PARTS: [(&str, &str); 11] = [
    ("array", "Arrays"),
    ("dac", "DACs"),
    ("adc", "ADCs"),
    ("vector", "Vector units"),
    ("local_memory", "Local memory"),
    ("global_memory", "Global memory"),
    ("noc", "NoC"),
    ("control", "Control"),
    ("static", "Static"),
    ("link", "Links"),
    ("write", "Writing"),
];

pub(super) fn cards(costs: &Costs) -> Markup {
    let per = |value: Option<f64>, unit: &str| {
        value.map_or(String::new(), |it| {
            format!("{} TOPS/{unit}", three_digits(it))
        })
    };
    html! {
        @if let Some(mm2) = costs.area_mm2 { (card("Area", area(mm2), per(costs.tops_per_mm2, "mm²"))) }
        @if let Some(watts) = costs.watts { (card("Power", power(watts), format!("at full speed; {}", per(costs.tops_per_watt, "W")))) }
        @if let Some((watts, asked)) = costs.watts_at_request_rate.zip(costs.request_rate) {
            (card("Power under load", power(watts), format!("at {} samples/s", rate(asked))))
        }
    }
}

pub(super) fn breakdown(costs: &Costs) -> Markup {
    let cells = |parts: &Option<BTreeMap<String, f64>>, key: &str, show: fn(f64) -> String| {
        html! {
            @if let Some(parts) = parts {
                @if let Some(&own) = parts.get(key).filter(|it| **it > 0.0) {
                    @let share = own / parts.values().sum::<f64>();
                    td { (show(own)) } td { (percent(share)) } td.bar { (meter(&percent(share), &[(Tone::Main, share)])) }
                } @else { td colspan="3" {} }
            }
        }
    };
    let (areas, energies) = (&costs.area_breakdown_mm2, &costs.energy_breakdown_pj);
    let is_known = |key: &str| {
        [areas, energies]
            .into_iter()
            .flatten()
            .any(|it| it.get(key) > Some(&0.0))
    };
    html! { @if let Some((macs, tops)) = costs.macs.zip(costs.tops) {
        h2 { @if energies.is_some() { "Area and energy" } @else { "Area" } }
        p {
            "A sample has " (short(macs as f64)) " multiply-accumulates, which makes " (three_digits(tops)) " TOPS. "
            @if let Some((used, all)) = costs.cell_utilisation.zip(costs.chip_cell_utilisation) {
                "Weights fill " (percent(used)) " of the cells in the crossbars that are used, and " (percent(all)) " of all."
            }
        }
        div.wide { table {
            tr { th.text { "Part" } th { "Area" } th colspan="2" {} @if energies.is_some() { th { "Energy of a sample" } th colspan="2" {} } }
            @for (key, title) in PARTS.into_iter().filter(|(key, _)| is_known(key)) {
                tr { td.text { (title) } (cells(areas, key, area)) (cells(energies, key, energy)) }
            }
        } }
    } }
}

pub(super) fn layers(rows: &[LayerRow]) -> Markup {
    let has = |of: fn(&LayerRow) -> Option<f64>| rows.iter().any(|it| of(it).is_some());
    let (has_energy, has_error, has_device) = (
        has(|it| it.energy_pj),
        has(|it| it.error),
        has(|it| it.device_error),
    );
    let cell = |value: Option<f64>, show: fn(f64) -> String| html! { td { (value.map(show).unwrap_or_default()) } };
    html! { @if !rows.is_empty() {
        h2 { "Layers" }
        p.note {
            "Time is summed over the cores. It and the energy leave out moving data and waiting. "
            @if has_error { "The error is that of the layer's output in exact arithmetic, over its spread. " }
            @if has_device { "The device's error is that of the layer's own products. " }
            "layers.csv has the whole table."
        }
        details open[rows.len() <= 40] { summary { "Layer by layer (" (rows.len()) ")" } div.wide { table {
            tr {
                th.text { "Layer" } th.text { "Mapping" } th { "Weight bits" } th { "Crossbars" } th { "Replicas" } th { "Time" }
                @if has_energy { th { "Energy" } } @if has_error { th { "Error" } } @if has_device { th { "Device's error" } }
            }
            @for row in rows.iter().take(LAYERS_SHOWN) { tr {
                td.text.name { (row.name) } td.text.name { (row.mapping) }
                td { @if let Some(bits) = row.weight_bits { (bits) } } td { @if row.crossbars > 0 { (row.crossbars) } }
                (cell(row.replicas, short)) td { (duration(row.time_ns)) }
                @if has_energy { (cell(row.energy_pj, energy)) }
                @if has_error { (cell(row.error, |it| format!("{it:.3}"))) }
                @if has_device { (cell(row.device_error, |it| format!("{it:.3}"))) }
            } }
        } } }
    } }
}
