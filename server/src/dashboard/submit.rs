//! The form that starts a pipeline job. Its script sends the files and the job through REST.

use axum::extract::State;
use kiln_proto::v1::{Job, PipelineSpec};
use kiln_proto::{JobKind, OptionValue, PIPELINE_OPTIONS, PipelineOption, ProjectName};
use maud::{Markup, html};

use super::layout::{self, Section, SignedIn};
use crate::web::{Farm, HttpResult, Query};

/// How the script's idempotency keys start.
const KEY_PREFIX: &str = "form-";
/// What the compiler's advice calls the fields that are not options, and their titles here.
const FIELDS: [(&str, &str); 6] = [
    ("--calibration", "Samples"),
    ("--verify", "Check the program"),
    ("--evaluate", "Samples to evaluate on"),
    ("--labels", "Labels"),
    ("--device", "Device"),
    ("--dim", "Open dimensions"),
];

/// Whether the form can show the job's spec.
pub(super) fn can_edit(job: &Job) -> bool {
    job.kind == PipelineSpec::NAME && job.parent_id.is_empty() && job.state().has_ended()
}

/// A job's message, which names flags, with the form's fields in their place if it came from there.
pub(super) fn advice(job: &Job, message: &str) -> String {
    match job
        .request
        .as_ref()
        .is_some_and(|it| it.idempotency_key.starts_with(KEY_PREFIX))
    {
        true => with_fields(message),
        false => message.to_owned(),
    }
}

fn with_fields(message: &str) -> String {
    let options = PIPELINE_OPTIONS
        .iter()
        .map(|it| (format!("--{}", it.name.replace('_', "-")), title(it.name)));
    let fields = options.chain(FIELDS.map(|(flag, title)| (flag.to_owned(), title.to_owned())));
    let message = message.replace(
        "keep that file beside the model",
        "choose that file under “Model” too",
    );
    fields.fold(message, |text, (flag, title)| {
        text.replace(&flag, &format!("“{title}”"))
    })
}

fn title(name: &str) -> String {
    name[..1].to_uppercase() + &name[1..].replace('_', " ")
}

/// The script lists the chosen files below the field, each with a button that removes it.
fn file(name: &str, title: &str, accept: Option<&str>, hint: &str) -> Markup {
    let takes_several = matches!(name, "model" | "evaluate");
    html! { div {
        label { (title) input type="file" name=(name) accept=[accept] multiple[takes_several]; small { (hint) } }
        ul.chosen id={ (name) "-files" } {}
    } }
}

/// The script sends each of these that is filled in, under its name.
fn option(option: &PipelineOption) -> Markup {
    let PipelineOption {
        name,
        help,
        default,
        value,
    } = *option;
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
    html! { label { (title(name)) (field) small { (help) "." } } }
}

/// None is chosen for someone who has several, since the files are then open to all of that project.
fn project_choice(caller: &SignedIn, earlier: Option<&Job>) -> Markup {
    let scope = caller.submits_in();
    let choices = Vec::from_iter(caller.projects.iter().filter(|name| scope.has(name)));
    let named = caller.named.as_ref().map(ProjectName::as_str);
    let chosen = earlier.map(|job| job.project.as_str()).or(named);
    html! { label { "Project" select name="project" required {
        @if choices.len() > 1 { option value="" { "Choose one" } }
        @for name in choices { option selected[Some(name.as_str()) == chosen] { (name) } }
    } } }
}

/// With `from`, the script fills the form in from that job.
pub(crate) async fn page(State(farm): Farm, caller: SignedIn, query: Query) -> HttpResult {
    let earlier = match query.text("from") {
        "" => None,
        id => Some(farm.queue.get(&caller, id.parse()?).await?).filter(can_edit),
    };
    let content = html! {
        h1 { "New pipeline" }
        p.note { "Compiles a network for a crossbar chip, and searches for its best pipeline." }
        @if !caller.may_submit() { p.alert { "A " (caller.principal.roles) " token cannot submit jobs. " a href="/sign-in" { "Sign in with another" } "." } }
        noscript { p.alert { "This form needs JavaScript. " code { "kiln pipeline" } " does the same." } }
        @if let Some(failure) = earlier.as_ref().and_then(|it| it.failure.as_ref()) {
            p.alert { b { "The earlier job failed:" } " " (kiln_report::with_code(&with_fields(&failure.message))) }
        }
        form #pipeline autocomplete="off" data-from=[earlier.as_ref().map(|it| &it.id)] {
            fieldset.panel {
                legend { "Network" }
                (file("model", "Model", None, "An ONNX file, with any external data that it names."))
                label { "Or a built-in one" input name="zoo" list="zoo" placeholder="resnet18"; small { "These have seeded weights." } }
                datalist #zoo { @for name in ["resnet18", "squeezenet1_1", "tiny"] { option value=(name) {} } }
                (file("calibration", "Samples", Some(".npy,.npz"), "They set the quantisation scales. Without them, a model file gets a timing study, which has no weights."))
                (file("evaluate", "Samples to evaluate on", Some(".npy,.npz"), "Other samples than those, to measure accuracy."))
                (file("labels", "Labels", Some(".npy"), "The class of each sample to evaluate on."))
                label { "Open dimensions" input name="dims" placeholder="tokens=128, batch=1"; small { "The sizes that the samples do not show." } }
                label.check { input type="checkbox" name="verify" checked; "Check the program on every sample, if there are any" }
            }
            fieldset.panel {
                legend { "Chip" }
                (file("config", "Config", Some(".json"), "A pimsim-nn config. Without one, the built-in mesh64 is used."))
                (file("noc", "NoC table", Some(".json"), "The file that the config names. A config that names none gets a generated mesh."))
                (file("device", "Device", Some(".toml,.yaml,.yml,.json"), "A device file. Without a device, the cells have no errors and the ADCs are the config's."))
                label { "Or a built-in device" select name="builtin_device" {
                    option value="" { "none" } @for name in ["ideal", "pcm", "rram", "sram"] { option { (name) } }
                } }
            }
            fieldset.panel #options {
                legend { "Compiler" }
                @for one in PIPELINE_OPTIONS { (option(one)) }
            }
            fieldset.panel {
                legend { "Job" }
                @if caller.has_projects() { (project_choice(&caller, earlier.as_ref())) }
                label { "Name" input name="name" maxlength="200" placeholder="The model's"; }
                label { "Queue" input name="queue" placeholder="default"; }
                label.check { input type="checkbox" name="no_cache"; "Run even if the cache has the result" }
            }
            p.alert #refusal role="alert" hidden {}
            div.actions { button.primary disabled[!caller.may_submit()] { "Start" } span.note #sending role="status" {} }
        }
        script type="module" src="/assets/submit.js" {}
    };
    Ok(layout::page(&caller, Section::New, "New pipeline", content))
}

#[cfg(test)]
mod tests {
    #[test]
    fn advice_names_fields_in_place_of_flags() {
        let advice = super::with_fields("raise --max-error, or give --calibration and --chips 2");
        assert_eq!(advice, "raise “Max error”, or give “Samples” and “Chips” 2");
    }
}
