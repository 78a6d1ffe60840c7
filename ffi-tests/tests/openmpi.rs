#[test]
fn the_library_answers_in_its_abi() {
    tercet_ffi_tests::calls::exercise(tercet_abi::Abi::OpenMpi);
}

#[test]
fn the_persistent_collectives_have_their_older_names() {
    let library = tercet_ffi_tests::prefix().join("lib/libtercet-openmpi.so");
    let symbols = tercet_ffi_tests::output_of(std::process::Command::new("nm").arg("-D").arg(library));
    let address = |name: &str| symbols.lines().find(|line| line.ends_with(name)).map(|line| &line[..16]);
    let older = |line: &&str| line.contains(" MPIX_") && line.ends_with("_init") && !line.contains("Threadcomm");
    assert_eq!(symbols.lines().filter(older).count(), 22);
    assert_eq!(address(" MPIX_Allreduce_init"), address(" PMPI_Allreduce_init"));
}
