pub mod names;
pub fn read(_: &[u8], _: &super::Hints, _: super::Watcher) -> Result<super::GraphFile, crate::Problem> {
    Err(crate::Problem::invalid("it is not a .tcgraph, .npz or .npy file"))
}
