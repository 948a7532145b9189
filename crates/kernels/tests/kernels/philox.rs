use tenrill_kernels::philox::Philox;

#[test]
fn blocks_are_the_published_known_answers() {
    assert_eq!(Philox { key: 0, counter: 0 }.block(), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    let ones = Philox { key: u64::MAX, counter: u128::MAX };
    assert_eq!(ones.block(), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
}

#[test]
fn filling_carries_into_the_high_half_of_the_counter() {
    let start = Philox { key: 7, counter: (3 << 64) - 40 };
    let mut blocks = [[0; 4]; 101];
    start.fill(&mut blocks);
    assert_eq!(blocks, std::array::from_fn(|index| start.skip(index as u64).block()));
}
