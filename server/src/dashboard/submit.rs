//! The form that starts a pipeline job. Its script sends the files and the job through REST.

use axum::Extension;
use axum::response::Response;
use kiln_proto::{OptionValue, PIPELINE_OPTIONS, PipelineOption};
use maud::{Markup, html};

use super::layout::{self, Section, SignedIn, may_submit};

fn file(name: &str, title: &str, accept: Option<&str>, hint: &str) -> Markup {
    html! { label { (title) input type="file" name=(name) accept=[accept] multiple[accept.is_none()]; small { (hint) } } }
}

/// The script sends each of these that is filled in, under its name.
fn option(option: &PipelineOption) -> Markup {
    let PipelineOption {
        name,
        help,
        default,
        value,
    } = *option;
    let title = name[..1].to_uppercase() + &name[1..].replace('_', " ");
    let field = match value {
        OptionValue::Switch(_) => {
            return html! { label.check { input type="checkbox" name=(name); (help) } };
        }
        OptionValue::Count(_) | OptionValue::CountOrAuto(_) => {
            html! { input type="number" name=(name) min="1" placeholder=[default]; }
        }
        OptionValue::CountOrZero(_) => {
            html! { input type="number" name=(name) min="0" placeholder=[default]; }
        }
        OptionValue::Number(_) => {
            html! { input type="number" name=(name) step="any" placeholder=[default]; }
        }
        OptionValue::Duration(_) => {
            html! { input type="number" name=(name) min="0" step="any" placeholder="In milliseconds" data-unit="ms"; }
        }
        OptionValue::Choice { names, .. } => html! {
            select name=(name) { @for &choice in names { option selected[Some(choice) == default] { (choice) } } }
        },
    };
    html! { label { (title) (field) small { (help) "." } } }
}

pub(crate) async fn page(Extension(caller): SignedIn) -> Response {
    let content = html! {
        h1 { "New pipeline" }
        p.note { "Compiles a network for a crossbar chip, and searches for its best pipeline." }
        @if !may_submit(caller) { p.alert { "A " (caller.role) " token cannot submit jobs. " a href="/sign-in" { "Sign in with another" } "." } }
        noscript { p.alert { "This form needs JavaScript. " code { "kiln pipeline" } " does the same." } }
        form #pipeline autocomplete="off" {
            fieldset.panel {
                legend { "Network" }
                (file("model", "Model", None, "An ONNX file, with any external data that lies beside it."))
                label { "Or a built-in one" input name="zoo" list="zoo" placeholder="resnet18"; small { "These have seeded weights." } }
                datalist #zoo { @for name in ["resnet18", "squeezenet1_1", "tiny"] { option value=(name) {} } }
                (file("calibration", "Samples", Some(".npy,.npz"), "They set the quantisation scales. Without them, a model file gets a timing study, which has no weights."))
                label.check { input type="checkbox" name="verify" checked; "Check the program on every sample, if there are any" }
            }
            fieldset.panel {
                legend { "Chip" }
                (file("config", "Config", Some(".json"), "A pimsim-nn config. Without one, the built-in mesh64 is used."))
                (file("noc", "NoC table", Some(".json"), "The file that the config names. A config that names none gets a generated mesh."))
            }
            fieldset.panel #options {
                legend { "Compiler" }
                @for one in PIPELINE_OPTIONS { (option(one)) }
            }
            fieldset.panel {
                legend { "Job" }
                label { "Name" input name="name" maxlength="200" placeholder="The model's"; }
                label { "Queue" input name="queue" placeholder="default"; }
                label.check { input type="checkbox" name="no_cache"; "Run even if the cache has the result" }
            }
            p.alert #refusal role="alert" hidden {}
            div.actions { button.primary disabled[!may_submit(caller)] { "Start" } span.note #sending role="status" {} }
        }
        script type="module" src="/assets/submit.js" {}
    };
    layout::page(caller, Section::New, "New pipeline", content)
}
