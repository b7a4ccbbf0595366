//! Giving up a save. One that finished behind its caller's back could replace a later one.

use std::cell::RefCell;
use std::io;

type Question = Box<dyn Fn() -> bool>;

thread_local!(static IS_CANCELLED: RefCell<Option<Question>> = const { RefCell::new(None) });

/// Runs `work`, whose saves on this thread fail and leave the old files once `is_cancelled` says so.
pub fn saving_unless<T>(is_cancelled: impl Fn() -> bool + 'static, work: impl FnOnce() -> T) -> T {
    let outer = IS_CANCELLED.replace(Some(Box::new(is_cancelled)));
    let result = work();
    IS_CANCELLED.set(outer);
    result
}

pub(super) fn check_wanted() -> io::Result<()> {
    let is_cancelled = IS_CANCELLED.with_borrow(|question| question.as_ref().is_some_and(|ask| ask()));
    if is_cancelled { Err(io::Error::other("the save was cancelled")) } else { Ok(()) }
}

#[test]
fn a_cancelled_save_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    assert!(saving_unless(|| false, || super::replace_file(&path, b"old")).is_ok());
    assert!(saving_unless(|| true, || super::replace_file(&path, b"new")).is_err());
    assert_eq!((std::fs::read(path).unwrap(), folder.path().read_dir().unwrap().count()), (b"old".into(), 1));
}
