//! Prefix codes of limited length.

/// The length of each symbol's code, which is zero for an unused one.
pub struct Code(pub Vec<u8>);

impl Code {
    /// The shortest code for these counts, by package-merge. Among equal weights a package goes before a symbol.
    pub fn new(counts: &[usize], longest: usize) -> Self {
        let mut used: Vec<usize> = (0..counts.len()).filter(|symbol| counts[*symbol] > 0).collect();
        used.sort_by_key(|symbol| counts[*symbol]);
        let mut lengths = vec![0; counts.len()];
        if used.len() <= 2 {
            used.iter().for_each(|symbol| lengths[*symbol] = 1);
            return Self(lengths);
        }
        // Each entry is a weight, and whether it is a symbol's.
        let mut levels: Vec<Vec<(usize, bool)>> = Vec::new();
        for _ in 0..longest.min(used.len() - 1) {
            let below = levels.last().map_or(&[][..], Vec::as_slice);
            let packages = below.chunks_exact(2).map(|pair| (pair[0].0 + pair[1].0, false));
            let mut level: Vec<_> = packages.chain(used.iter().map(|symbol| (counts[*symbol], true))).collect();
            level.sort();
            levels.push(level);
        }
        let mut taken = 2 * used.len() - 2;
        for level in levels.iter().rev() {
            let symbols = level.iter().take(taken).filter(|(_, is_symbol)| *is_symbol).count();
            used[..symbols].iter().for_each(|symbol| lengths[*symbol] += 1);
            taken = 2 * (taken - symbols);
        }
        Self(lengths)
    }

    pub fn bits_for(&self, counts: &[usize]) -> usize {
        self.0.iter().zip(counts).map(|(length, count)| usize::from(*length) * count).sum()
    }

    /// Each symbol's bits, in the order in which they are written, and how many they are.
    pub fn words(&self) -> Vec<(usize, u8)> {
        let (mut words, mut next) = (vec![(0, 0); self.0.len()], 0_usize);
        for length in 1..=15 {
            for symbol in (0..self.0.len()).filter(|symbol| self.0[*symbol] == length) {
                words[symbol] = (next.reverse_bits() >> (usize::BITS - u32::from(length)), length);
                next += 1;
            }
            next <<= 1;
        }
        words
    }
}
