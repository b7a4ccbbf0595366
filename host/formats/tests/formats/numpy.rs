use std::fs;

use proptest::prelude::*;
use tensorcell_formats::numpy::{read_npy, read_npz, write_npy, write_npz};
use tensorcell_ir::text::parse_tensor;

const TENSORS: [&str; 5] =
    ["f32[]{1.5}", "i64[2,0]{}", "c128[1]{1, -2}", r#"string[2]{"", "né"}"#, r#"string[1,2]{"\xff", "longer"}"#];

fn archive() -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let tensors = TENSORS.map(|text| parse_tensor(text).unwrap());
    let names = ["a", "/b/c:0", "d.npy", "é", "../f"];
    write_npz(&file, names.into_iter().zip(&tensors)).unwrap();
    assert_eq!(read_npz(&file).unwrap(), names.map(String::from).into_iter().zip(tensors).collect::<Vec<_>>());
    fs::read(file).unwrap()
}

fn array() -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let tensor = parse_tensor("u16[2,3]{1, 2, 3, 4, 5, 6}").unwrap();
    write_npy(&file, &tensor).unwrap();
    assert_eq!(read_npy(&file).unwrap(), tensor);
    fs::read(file).unwrap()
}

#[test]
fn a_failed_save_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.npz");
    fs::write(&path, "old").unwrap();
    let error = write_npz(&path, [("y", &parse_tensor("bf16[]{1}").unwrap())]).unwrap_err();
    assert!(error.to_string().contains("NumPy has no type for bf16"));
    assert_eq!((fs::read(path).unwrap(), fs::read_dir(&folder).unwrap().count()), (b"old".into(), 1));
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn damaged_files_never_panic(archive in crate::damaged(archive()), array in crate::damaged(array())) {
        let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        fs::write(&file, archive).unwrap();
        prop_assert!(read_npz(&file).map_or(0, |arrays| arrays.len()) <= TENSORS.len());
        fs::write(&file, array).unwrap();
        prop_assert!(read_npy(&file).map_or(0, |tensor| tensor.byte_size()) <= 12);
    }
}
