//! Selected rows and their operators.

mod value;

pub use value::SelectedRows;
