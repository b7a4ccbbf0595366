//! The tensorcell command.
