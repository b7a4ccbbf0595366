//! A sampler's settings, from text.

use crate::Error;
use crate::sampling::{self, Direction, Expansion, Graph, Settings};

fn invalid(message: String) -> Error {
    sampling::Error::Invalid(message).into()
}

/// An edge type by its name, or as `SOURCE.NAME.TARGET`.
pub fn edge_type_named(graph: &Graph, key: &str) -> Result<usize, Error> {
    // The names may have dots of their own.
    let dots = || key.match_indices('.').map(|(at, _)| at);
    let splits =
        dots().flat_map(|first| dots().filter(move |&second| second > first).map(move |second| (first, second)));
    let find = |(first, second): (usize, usize)| {
        graph.find_edge_type(&[&key[..first], &key[first + 1..second], &key[second + 1..]])
    };
    let by_triple = splits.filter_map(find).min();
    Ok(by_triple.map_or_else(|| graph.edge_type(&Vec::from_iter(key.split(':'))), Ok)?)
}

fn either<T>(key: &str, value: &str, choices: [(&str, T); 2]) -> Result<T, Error> {
    let wrong = invalid(format!("{key} must be {} or {}, not {value:?}", choices[0].0, choices[1].0));
    choices.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(value)).map(|(_, choice)| choice).ok_or(wrong)
}

/// The keys that the host knows are its settings, and the rest are the sampler's options.
pub fn sampler_settings(graph: &Graph, options: &[(String, String)]) -> Result<Settings, Error> {
    let mut settings = Settings::default();
    for (key, value) in options {
        let list = value.split(',').map(str::trim);
        let flag = || either(key, value, [("true", true), ("false", false)]);
        match key.as_str() {
            "weight" => settings.weight = Some(value.into()),
            "time" => settings.time = Some(value.into()),
            "columns" => settings.columns = list.map(Into::into).collect(),
            "edge_types" => {
                settings.edge_types = Some(list.map(|of| edge_type_named(graph, of)).collect::<Result<_, _>>()?)
            }
            "frontier" => {
                settings.frontier = Some(either(key, value, [("new", Expansion::New), ("all", Expansion::All)])?)
            }
            "direction" => settings.direction = either(key, value, [("in", Direction::In), ("out", Direction::Out)])?,
            "disjoint" => settings.disjoint = flag()?,
            "induced" => settings.induced = Some(flag()?),
            "exclude_links" => settings.exclude_links = Some(flag()?),
            "sort_by_seed" => settings.sort_by_seed = flag()?,
            _ => settings.options.push((key.clone(), value.clone())),
        }
    }
    Ok(settings)
}
