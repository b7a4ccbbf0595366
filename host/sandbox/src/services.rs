//! The WIT interfaces that every kind of plugin may import: `log`, `options`, `files` and `refusals`.

use tensorcell_base::Setting;
use wasmtime::component::HasSelf;

use self::wit::tensorcell::plugin::{files, log, options};
use crate::log::one_line;
use crate::{ErrorKind, Guest, HostResult, Imports, OptionValue, refusals};

mod wit {
    crate::bindgen!(
        "import tensorcell:plugin/log@1.0.0;
         import tensorcell:plugin/options@1.0.0;
         import tensorcell:plugin/files@1.0.0;"
    );
}

/// Defines the functions of `interface`, or returns false if it is none of those.
pub(crate) fn define<H>(interface: &str, imports: &mut Imports<'_, Guest<H>>) -> wasmtime::Result<bool> {
    let add = match interface {
        "log" => log::add_to_linker_instance::<_, HasSelf<Guest<H>>>,
        "options" => options::add_to_linker_instance::<_, HasSelf<Guest<H>>>,
        "files" => files::add_to_linker_instance::<_, HasSelf<Guest<H>>>,
        refusals::INTERFACE => return refusals::define(imports).map(|()| true),
        _ => return Ok(false),
    };
    add(imports, |guest| guest)?;
    Ok(true)
}

impl<H> log::Host for &mut Guest<H> {
    fn write(&mut self, text: String) -> HostResult<()> {
        self.meter.charge_each(text.len(), 4)?;
        self.log.write(&text);
        Ok(())
    }

    fn panic(&mut self, message: String) -> HostResult<()> {
        Err(ErrorKind::Panicked(one_line(&message)))
    }
}

impl<H> options::Host for &mut Guest<H> {
    fn get_bool(&mut self, name: String) -> HostResult<bool> {
        match self.options.get(&name) {
            Some(OptionValue::Bool(value)) => Ok(*value),
            _ => Err(undeclared(&name, "bool")),
        }
    }

    fn get_int(&mut self, name: String) -> HostResult<i64> {
        match self.options.get(&name) {
            Some(OptionValue::Int(value)) => Ok(*value),
            _ => Err(undeclared(&name, "int")),
        }
    }

    fn get_float(&mut self, name: String) -> HostResult<f64> {
        match self.options.get(&name) {
            Some(OptionValue::Float(value)) => Ok(*value),
            _ => Err(undeclared(&name, "float")),
        }
    }

    fn get_string(&mut self, name: String) -> HostResult<String> {
        match self.options.get(&name) {
            Some(OptionValue::String(value)) => Ok(value.clone()),
            _ => Err(undeclared(&name, "string")),
        }
    }
}

fn undeclared(name: &str, ty: &str) -> ErrorKind {
    ErrorKind::misuse(format_args!("no option `{name:.64}` of type {ty} is declared"))
}

impl<H> files::Host for &mut Guest<H> {
    fn read(&mut self, path: String) -> HostResult<Result<Vec<u8>, String>> {
        self.meter.charge_each(path.len(), 1)?;
        self.missing_grant = self.folders.missing(Setting::ReadGrant);
        self.folders.read(&mut self.meter, &path)
    }

    fn write(&mut self, path: String, data: Vec<u8>) -> HostResult<Result<(), String>> {
        self.meter.charge_each(path.len(), 1)?;
        self.missing_grant = self.folders.missing(Setting::WriteGrant);
        self.folders.write(&mut self.meter, &path, &data)
    }
}
