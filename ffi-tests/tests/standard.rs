#[test]
fn the_library_answers_in_its_abi() {
    tercet_ffi_tests::calls::exercise(tercet_abi::Abi::Standard);
}
