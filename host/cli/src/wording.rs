//! The library's messages, with the command's flags as the names of settings.

use tensorcell::{Message, Setting};

pub fn worded(message: &Message) -> String {
    message.worded(|setting| match setting {
        Setting::Fuel => "--fuel",
        Setting::Memory => "--max-memory",
        Setting::Timeout => "--timeout",
        Setting::ReadGrant => "--allow-read",
        Setting::WriteGrant => "--allow-write",
        Setting::CustomOperator => "if a plugin offers it, use --plugin",
        Setting::Plugins | Setting::PluginFile => "--plugin",
        Setting::CheckInputs => "--inputs",
        Setting::AllowUnchecked => "--allow-unchecked",
        Setting::Params => "--params",
        Setting::TextIds => "--ids text",
        Setting::LabelIds => "--ids labels",
        Setting::Header(true) => "--header true",
        Setting::Header(false) => "--header false",
        Setting::Endpoints => "--source and --target",
        Setting::Bless => "--bless",
    })
}

pub fn all_worded(messages: &[Message]) -> Vec<String> {
    messages.iter().map(worded).collect()
}
