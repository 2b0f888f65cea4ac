//! The PIM compiler's options as flags, and as keys of job and sweep files. Both are made from
//! [`PIPELINE_OPTIONS`], so a new option needs nothing here.

use clap::{Arg, ArgAction, ArgMatches, Args, FromArgMatches, value_parser};
use kiln_proto::v1::PipelineOptions;
use kiln_proto::{Invalid, OptionValue, PIPELINE_OPTIONS, PipelineOption};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess};

use crate::extra_keys::{self, ExtraKeys};
use crate::values::{CountOrAuto, Parsed, wire_duration};

type Choose = fn(&mut PipelineOptions, &str) -> Result<(), Invalid>;

/// The flags or keys of `T`, and the compiler's options beside them.
#[derive(Debug)]
pub(crate) struct WithOptions<T> {
    pub own: T,
    pub options: PipelineOptions,
}

/// Each choice is spelled out, so that naming its default does not change a cache key.
fn defaults() -> Result<PipelineOptions, Invalid> {
    let mut options = PipelineOptions::default();
    for option in PIPELINE_OPTIONS {
        if let (OptionValue::Choice { set, .. }, Some(default)) = (option.value, option.default) {
            set(&mut options, default)?;
        }
    }
    Ok(options)
}

fn flag(option: &PipelineOption) -> Arg {
    let help = match option.default {
        Some(default) => format!("{} [default: {default}]", option.help),
        None => option.help.to_owned(),
    };
    let flag = Arg::new(option.name)
        .long(option.name.replace('_', "-"))
        .help(help);
    match option.value {
        OptionValue::Switch(_) => flag.action(ArgAction::SetTrue),
        OptionValue::Count(_) => flag.value_name("N").value_parser(value_parser!(u32)),
        OptionValue::CountOrAuto(_) | OptionValue::CountOrZero(_) => flag
            .value_name("N|auto")
            .value_parser(value_parser!(Parsed<CountOrAuto>)),
        OptionValue::Number(_) => flag.value_name("NUMBER").value_parser(value_parser!(f64)),
        OptionValue::Duration(_) => flag
            .value_name("DURATION")
            .value_parser(value_parser!(Parsed<humantime::Duration>)),
        OptionValue::Choice { names, set } => {
            let check = move |text: &str| {
                set(&mut PipelineOptions::default(), text).map(|()| text.to_owned())
            };
            flag.value_name(names.join("|")).value_parser(check)
        }
    }
}

fn from_flags(matches: &ArgMatches) -> Result<PipelineOptions, Invalid> {
    let mut options = defaults()?;
    for &PipelineOption { name, value, .. } in PIPELINE_OPTIONS {
        match value {
            OptionValue::Switch(field) => *field(&mut options) = matches.get_flag(name),
            OptionValue::Count(field) => *field(&mut options) = matches.get_one(name).copied(),
            OptionValue::CountOrAuto(field) => {
                *field(&mut options) = count(matches.get_one(name).copied())
            }
            OptionValue::CountOrZero(field) => {
                *field(&mut options) = count_or_zero(matches.get_one(name).copied())
            }
            OptionValue::Number(field) => *field(&mut options) = matches.get_one(name).copied(),
            OptionValue::Duration(field) => {
                *field(&mut options) = wire_duration(matches.get_one(name).copied())
            }
            OptionValue::Choice { set, .. } => {
                if let Some(text) = matches.get_one::<String>(name) {
                    set(&mut options, text)?;
                }
            }
        }
    }
    Ok(options)
}

fn count(given: Option<Parsed<CountOrAuto>>) -> Option<u32> {
    given?.0.0.map(u32::from)
}

fn count_or_zero(given: Option<Parsed<CountOrAuto>>) -> Option<u32> {
    given.map(|_| count(given).unwrap_or(0))
}

impl<T: Args> Args for WithOptions<T> {
    fn augment_args(command: clap::Command) -> clap::Command {
        T::augment_args(command).args(PIPELINE_OPTIONS.iter().map(flag))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl<T: FromArgMatches> FromArgMatches for WithOptions<T> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let invalid = |error| clap::Error::raw(clap::error::ErrorKind::InvalidValue, error);
        Ok(Self {
            own: T::from_arg_matches(matches)?,
            options: from_flags(matches).map_err(invalid)?,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for WithOptions<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut options = defaults().map_err(Error::custom)?;
        let own = extra_keys::deserialize(deserializer, &mut options)?;
        Ok(Self { own, options })
    }
}

impl ExtraKeys for PipelineOptions {
    fn names() -> Vec<&'static str> {
        PIPELINE_OPTIONS.iter().map(|option| option.name).collect()
    }

    fn read<'de, A: MapAccess<'de>>(&mut self, name: &str, table: &mut A) -> Result<(), A::Error> {
        for option in PIPELINE_OPTIONS.iter().filter(|option| option.name == name) {
            match option.value {
                OptionValue::Switch(field) => *field(self) = table.next_value()?,
                OptionValue::Count(field) => *field(self) = table.next_value()?,
                OptionValue::CountOrAuto(field) => *field(self) = count(table.next_value()?),
                OptionValue::CountOrZero(field) => {
                    *field(self) = count_or_zero(table.next_value()?)
                }
                OptionValue::Number(field) => *field(self) = table.next_value()?,
                OptionValue::Duration(field) => *field(self) = wire_duration(table.next_value()?),
                OptionValue::Choice { set, .. } => table.next_value_seed(Choice(self, set))?,
            }
        }
        Ok(())
    }
}

/// Makes the choice while its value is read, so that a wrong one is reported with its line.
struct Choice<'a>(&'a mut PipelineOptions, Choose);

impl<'de> DeserializeSeed<'de> for Choice<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let Self(options, set) = self;
        match Option::<Parsed<String>>::deserialize(deserializer)? {
            Some(Parsed(text)) => set(options, &text).map_err(Error::custom),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use kiln_config_reader::{Format, parse};
    use kiln_proto::v1::{Objective, Transfers};

    use super::*;

    #[derive(Debug, Args, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Own {
        #[arg(long)]
        model: Option<String>,
    }

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        given: WithOptions<Own>,
    }

    fn of_flags(flags: &str) -> PipelineOptions {
        let line = Line::try_parse_from(format!("kiln {flags}").split_whitespace());
        line.unwrap().given.options
    }

    fn refusal(keys: &str) -> String {
        parse::<WithOptions<Own>>(keys, Format::Toml)
            .unwrap_err()
            .to_string()
    }

    #[test]
    fn every_option_is_a_flag_and_a_key_with_one_meaning() {
        for option in PIPELINE_OPTIONS {
            let (name, flag) = (option.name, option.name.replace('_', "-"));
            let (after_flag, after_key) = match option.value {
                OptionValue::Switch(_) => ("", "true"),
                OptionValue::Choice { names, .. } => (names[1], names[1]),
                OptionValue::Duration(_) => ("3.5ms", "3500us"),
                _ => ("7", "7"),
            };
            let keys = format!("{name} = '{after_key}'\nmodel = 'm'");
            let table: WithOptions<Own> = parse(&keys, Format::Toml).unwrap();
            assert_eq!(table.own.model.as_deref(), Some("m"));
            assert_eq!(table.options, of_flags(&format!("--{flag} {after_flag}")));
            assert_ne!(table.options, of_flags(""), "{name} is ignored");
        }
    }

    #[test]
    fn flags_set_their_own_fields_and_a_named_default_changes_nothing() {
        let expected = PipelineOptions {
            objective: Objective::Throughput.into(),
            stages: Some(3),
            selection_margin: Some(0.5),
            transfers: Transfers::Direct.into(),
            dump_ir: true,
            ..PipelineOptions::default()
        };
        assert_eq!(
            of_flags("--stages 3 --selection-margin 0.5 --transfers DIRECT --dump-ir"),
            expected
        );
        assert_eq!(of_flags("--stages auto --transfers auto"), of_flags(""));
    }

    #[test]
    fn a_fault_names_its_line_and_a_misspelt_key_its_nearest() {
        for (key, nearest) in [("beam_widht", "beam_width"), ("modle", "model")] {
            let expected =
                format!("line 2: unknown key `{key}`; the nearest valid key is `{nearest}`");
            assert_eq!(refusal(&format!("stages = 1\n{key} = 2")), expected);
        }
        let wrong = refusal("stages = 1\ntransfers = 'post'");
        assert!(
            wrong.starts_with("line 2: `transfers`") && wrong.ends_with("auto, global, direct"),
            "{wrong}"
        );
        assert!(refusal("stages = 0").ends_with("write auto, or a number from 1 up"));
    }
}
