//! Quantises activations to eight bits, at the ranges in a calibration table. It needs `--allow-read`.

use tensorcell_sdk::{ElementType, Graph, Pass, Plugin, Result, Tensor, find_value, op, option, read_file};

tensorcell_sdk::export!(
    Plugin::new("calibrate", "1.0.0").pass(
        Pass::new("calibrate", calibrate)
            .about("Puts QuantizeLinear and DequantizeLinear after each float32 value that a table names")
            .option("table", "calibration.txt".to_owned(), "A file in the granted folder, with lines NAME MIN MAX")
            .changes_results()
    )
);

fn calibrate(graph: Graph) -> Result {
    if !graph.is_main() {
        return Ok(());
    }
    let table = String::from_utf8(read_file(&option::<String>("table"))?)?;
    for (number, line) in (1..).zip(table.trim_start_matches('\u{feff}').lines()) {
        let done = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [] => Ok(()),
            [first, ..] if first.starts_with('#') => Ok(()),
            [name, low, high] => quantize(graph, name, low, high),
            _ => Err("expected NAME MIN MAX".into()),
        };
        done.map_err(|error| format!("line {number} of the table: {error}"))?;
    }
    Ok(())
}

fn quantize(graph: Graph, name: &str, low: &str, high: &str) -> Result {
    let value = find_value(name).filter(|value| value.element_type() == ElementType::F32);
    let value = value.ok_or_else(|| format!("the model has no float32 value `{name}`"))?;
    let low = low.parse::<f64>()?;
    let high = high.parse::<f64>()?;
    if !(low < high && (high - low).is_finite()) {
        return Err("MIN must be below MAX, and both finite".into());
    }
    // Zero is one of the levels, so that padding stays exact.
    let step = (high.max(0.0) - low.min(0.0)) / 255.0;
    let scale = graph.add_scalar(ElementType::F32, step);
    let zero =
        graph.add_constant(&Tensor::from_bytes(ElementType::U8, &[], vec![(-low.min(0.0) / step).round() as u8]));
    let readers = value.consumers();
    let rounded = op("DequantizeLinear", [op("QuantizeLinear", [value, scale, zero]).add(), scale, zero]).add();
    for reader in readers {
        let inputs = reader.wiring().inputs.into_iter().enumerate();
        inputs.filter(|(_, input)| *input == Some(value)).for_each(|(index, _)| reader.set_input(index, rounded));
    }
    Ok(())
}
